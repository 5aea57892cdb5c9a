# shellcheck shell=bash disable=SC2154
# The checks of the kernel's patches and of the config fragment.

fragment=$patches/rocm-arm64.config

kernel_make() {
	make -s -C "$work/linux" ARCH=arm64 CROSS_COMPILE=aarch64-linux-gnu- -j"$(nproc)" "$@"
}

check_linux_source() {
	# shellcheck disable=SC2034
	local number=1
	is_long && needs_sources || return
	unpack_source "$series" "$work/linux"
	proves "${fragment##*/} gives arm64's defconfig every option that it names" CONFIG_HSA_AMD=y configures
	holds 'it applies, and what it changes compiles with no warning' compiles_kernel
	rm -rf "$work/linux"
}

# The fragment is merged if $count is 1.
configures() {
	kernel_make defconfig
	if ((count)); then
		(cd "$work/linux" && scripts/kconfig/merge_config.sh -m .config "$fragment" >/dev/null)
		kernel_make olddefconfig
	fi
	if grep ^CONFIG "$fragment" | grep -vxFf "$work/linux/.config"; then return 1; fi
}

compiles_kernel() {
	local objects
	"$patches/apply" "$series" "$work/linux"
	# amdgpu's Makefile builds amdkfd's files.
	mapfile -t objects < <(sed -n 's|^+++ b/\(.*\)/amdkfd/\(.*\)\.c$|\1/amdgpu/../amdkfd/\2.o|p' "$patches/$series"/*.patch)
	kernel_make KCFLAGS=-Werror "${objects[@]}"
	(cd "$work/linux" && ls "${objects[@]}")
}

check_log_why_a_queue_is_refused() {
	local linux=${series#*-}
	is_long || return
	# One lab kernel is a long build, and nothing else here needs another than the default.
	if [[ $linux != 6.12 && ! -f ${cache%/*}/kfd-kernel-lab/kernel-$linux-4k-va48/stamp ]]; then
		skipped "the lab has no Linux $linux; run: cross/lab/lab build --linux $linux"
		return
	fi
	proves 'each spoilt request gets its own line in the log, and a good one none' \
		'FAILED: ring_base_address = UNMAPPED: errno 22, nothing logged' logs_refusals --linux "$linux"
}

logs_refusals() {
	local options=("$@")
	((count == 0)) || options+=(--patch "$patches/$series"/0001-*.patch)
	aarch64-linux-gnu-gcc -O2 -Wall -Wextra -shared -fPIC -o "$work/refusals.so" "$patches/checks/refusals.c"
	"$cross/lab/lab" run "${options[@]}" --rocm --share "$work" --env LD_PRELOAD="$work/refusals.so" -- hsa-test |
		tee "$work/refusals"
	grep -q '^ok: the unspoilt request' "$work/refusals"
}

check_svm_in_gpu_pages() {
	is_long && needs_sources rocr-6.4.3 || return
	proves 'the GPU reaches an SVM range with 16K pages' 'Memory access fault' uses_svm lock
	proves 'a range of five pages of 16K leaves the kernel running' "$svm_crash" uses_svm lengths
	proves 'the GPU has a range until it is unmapped, and no longer' 'it never had the range' loses_svm
}

# uses_svm PART: runs that part of page-test with SVM forced on, and $count patches in the kernel.
uses_svm() {
	local files=("$patches/$series"/*.patch) file options=()
	# The first patch only logs, and the stock kernel needs no build.
	((count < 2)) || for file in "${files[@]}"; do options+=(--patch "$file"); done
	assemble 6.4.3 "$work/rocm"
	runs_assembled "page-test $1" --pages 16k --env HSA_USE_SVM=1 "${options[@]}"
}

loses_svm() {
	(uses_svm stale) 2>&1 | tee "$work/stale" || true
	grep -q '^ok: the GPU reads a locked page' "$work/stale" || { echo 'it never had the range'; return 1; }
	grep -q 'Memory access fault' "$work/stale"
}
