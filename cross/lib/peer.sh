# shellcheck shell=bash
# Builds programs for the lab on AMD's runtime and on ours. Source toolchain.sh first.

: "${cache:?}" "${cross:?}" "${target:?}" "${target_dir:?}"

peer_cc() { aarch64-linux-gnu-gcc -O2 -Wall -Wextra -D_GNU_SOURCE "$@"; }

# rocr_cc SUITE ARGS...: compiles with the headers of that suite's ROCr, and without -c links it.
rocr_cc() {
	local root=${cache%/*}/kfd-kernel-lab/root-rocm-$1/tree link=()
	[[ -f $root/usr/local/bin/hsa-test ]] || "$cross/lab/lab" build --rocm="$1"
	[[ $2 == -c ]] || link=('-Wl,--unresolved-symbols=ignore-in-shared-libs'
		"$root/usr/lib/aarch64-linux-gnu/libhsa-runtime64.so.1")
	peer_cc -idirafter "$root/usr/include" "${@:2}" "${link[@]}"
}

# thunk_rustc debug|release ARGS...: compiles with the kfd-thunk that cargo has built so.
thunk_rustc() {
	rustc --edition 2024 --target "$target" -D warnings -C strip=debuginfo \
		-C linker=aarch64-linux-gnu-gcc --extern kfd_thunk="$target_dir/$target/$1/libkfd_thunk.rlib" \
		-L "$target_dir/$target/$1/deps" -L "$target_dir/$1/deps" "${@:2}"
}
