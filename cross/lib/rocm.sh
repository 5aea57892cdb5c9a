# shellcheck shell=bash
# Cross-builds the thunk and ROCr with their own CMake files.
# Source sources.sh first.

: "${cross:?}" "${patches:?}" "${rocm_cache:?}"

llvm=22
# shellcheck disable=SC2034
build_packages=(cmake make pkgconf xxd {clang,lld,llvm}-"$llvm")

# The oldest Debian that the project supports, so that the result loads on any newer one.
library_suite=bookworm
libraries=(libdrm-dev libdrm2 libdrm-amdgpu1 libelf-dev libelf1 libnuma-dev libnuma1 zlib1g zlib1g-dev
	libgl-dev libglx-dev)
sysroot=$rocm_cache/sysroot

# Unpacks the arm64 libraries that ROCm builds against.
prepare_sysroot() { unpack_debian_packages "$sysroot" $library_suite "${libraries[@]}"; }

# The series that make up a release. From 6.3 the thunk is part of ROCr; Debian pairs ROCr 6.1.2
# with thunk 6.2.4.
series_of() {
	case $1 in
	6.1.2) echo thunk-6.2.4 rocr-6.1.2 ;;
	6.4.3) echo rocr-6.4.3 ;;
	*) return 1 ;;
	esac
}

# run_cmake SERIES: builds what is checked out for it. Run it in a subshell.
run_cmake() {
	local work=$rocm_cache/$1 top=$rocm_cache/$1/source
	[[ $1 != rocr-6.1.2 ]] || top+=/src
	# ROCr would take its version from any repository that the cache is in.
	export GIT_CEILING_DIRECTORIES=$work ROCM_LLVM=/usr/lib/llvm-$llvm
	unset CFLAGS CXXFLAGS LDFLAGS DESTDIR
	# CMake remembers where these are, and the cache outlives a checkout.
	install -C -D -t "$rocm_cache/cmake" "$cross"/lib/cmake/* &&
		cmake -S "$top" -B "$work/build" -G 'Unix Makefiles' -Wno-dev --no-warn-unused-cli \
			-DCMAKE_TOOLCHAIN_FILE="$rocm_cache/cmake/aarch64.cmake" -D{Clang,LLVM}_DIR="$rocm_cache/cmake" \
			-Dhsakmt_DIR="$rocm_cache/thunk-6.2.4/install/lib/cmake/hsakmt" \
			-DCMAKE_BUILD_TYPE=Release -DCMAKE_{C,CXX}_FLAGS_RELEASE='-O2 -DNDEBUG' \
			-DBUILD_SHARED_LIBS=ON -DINCLUDE_PATH_COMPATIBILITY=OFF -DCMAKE_INSTALL_RPATH=\$ORIGIN \
			-DCMAKE_INSTALL_PREFIX="$work/install" -DCMAKE_INSTALL_LIBDIR=lib &&
		cmake --build "$work/build" --parallel "$(nproc)" &&
		rm -rf "$work/install" &&
		cmake --install "$work/build" --strip
}

# built SERIES [COUNT [DIFF...]]: prints the folder where it is installed with its first COUNT
# patches, or with all, and then the DIFFs. Each state is built once, from whichever was built last.
built() {
	local work=$rocm_cache/$1 count=${2:-$(patch_count "$1")} id result
	id=$(tree_id "$1" "$count" "${@:3}") || return
	result=$work/built-$({
		echo "$id" "${libraries[@]}"
		declare -f run_cmake
		cat "$cross"/lib/cmake/*
		aarch64-linux-gnu-g++ --version
	} | sha256sum | cut -c-12)
	if [[ ! -d $result ]]; then
		say "building $1 with $count of its patches${3:+ and $(basename -a "${@:3}" | xargs)}; the first time takes minutes"
		check_out "$1" "$count" "$work/source" "${@:3}" || return
		if ! (run_cmake "$1") >"$work/log" 2>&1; then
			tail -n 30 "$work/log" >&2
			say "$1 does not build; the whole log is $work/log"
			return 1
		fi
		rm -rf "$result.new"
		cp -a "$work/install" "$result.new" && mv "$result.new" "$result" || return
	fi
	echo "$result"
}

# assemble VERSION DIR [SERIES COUNT]: makes DIR a release's libraries, headers and hsa-test. One
# of its series may be cut short.
assemble() {
	local series prefix count
	rm -rf "$2"
	mkdir -p "$2"/{bin,include,lib,licences}
	for series in $(series_of "$1"); do
		count=''
		[[ $series != "${3:-}" ]] || count=$4
		prefix=$(built "$series" "$count") || return
		cp -a "$prefix"/lib/*.so* "$2/lib" && cp -a "$prefix"/include/. "$2/include" || return
		cp "$(unpacked "$series")"/LICENSE.* "$2/licences/$series" || return
	done
	rocm_cc "$2" -o "$2/bin/hsa-test" "$cross/lab/tests/hsa-test.c"
}

# rocm_cc DIR ARGS...: builds a program for DIR/bin, which uses the libraries of DIR/lib.
rocm_cc() {
	aarch64-linux-gnu-gcc -O2 -s -Wall -Wextra -D_GNU_SOURCE -I"$1/include" "${@:2}" -L"$1/lib" -lhsa-runtime64 \
		-Wl,-rpath,\$ORIGIN/../lib -Wl,-rpath-link,"$1/lib:$sysroot/usr/lib/aarch64-linux-gnu"
}
