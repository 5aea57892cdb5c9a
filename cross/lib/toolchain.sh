# shellcheck shell=bash
# Finds or installs a Rust toolchain and a linker for aarch64. Source host.sh first.

: "${cache:?}" "${checkout:?}" "${cross:?}"

target=aarch64-unknown-linux-gnu
target_dir=$(realpath -m "${CARGO_TARGET_DIR:-$checkout/target}")/cross

# The project's minimum Rust, which conda-forge has for both processors.
conda_version=1.94.0
conda_rust=$cache/rust-$conda_version
rustup_seconds=60

# The newest glibc that our libraries may need: Debian 10's and RHEL 8's.
glibc_floor=2.28

has_target() {
	local libraries
	libraries=$(rustc --print target-libdir --target $target 2>/dev/null) &&
		compgen -G "$libraries/libstd-*.rlib" >/dev/null
}

add_rustup_target() {
	have rustup || return
	say "installing rustup's $target target (giving up after $rustup_seconds seconds)"
	timeout -k 5 $rustup_seconds rustup target add $target >&2 && has_target
}

install_conda_rust() {
	have micromamba || die "Rust's standard library for aarch64 is missing. Either
  - install rustup (https://rustup.rs) and run: rustup target add $target
  - or put micromamba (https://mamba.readthedocs.io) on PATH and run this again."
	say "installing Rust $conda_version from conda-forge into $conda_rust"
	rm -rf "$conda_rust"
	# Its dependencies are a C toolchain, and the host's serves.
	micromamba create -q -y -r "$cache/mamba" -p "$conda_rust" -c conda-forge --no-deps \
		{rust,rust-std-$target,rust-std-x86_64-unknown-linux-gnu}=$conda_version >&2
	touch "$conda_rust/complete"
}

use_conda_rust() {
	[[ -f $conda_rust/complete ]] || install_conda_rust
	PATH=$conda_rust/bin:$PATH
	# An outer cargo or rustup names its own tools.
	unset CARGO RUSTC RUSTDOC
	has_target || die "$conda_rust is damaged; delete it and run this again"
}

choose_rust() {
	case ${KFD_CROSS_RUST:-} in
	conda) use_conda_rust ;;
	'')
		if has_target; then return; fi
		# Once conda-forge has had to step in, rustup is not waited for again.
		if [[ ! -f $conda_rust/complete ]] && add_rustup_target; then return; fi
		use_conda_rust
		;;
	*) die "KFD_CROSS_RUST is either conda or unset" ;;
	esac
}

# find_old_glibc ARCH: leaves in $sysroot a glibc to link against, since a library needs the symbol
# versions of the one that it was linked against. It fails if there is no micromamba to fetch one.
find_old_glibc() {
	local prefix=$cache/glibc-$glibc_floor-$1
	# shellcheck disable=SC2034
	sysroot=$prefix/$1-conda-linux-gnu/sysroot
	{
		flock 9
		[[ ! -f $prefix/complete ]] || return 0
		have micromamba || return
		say "installing glibc $glibc_floor for $1 from conda-forge into $prefix"
		rm -rf "$prefix"
		micromamba create -q -y -r "$cache/mamba" -p "$prefix" -c conda-forge --no-deps \
			"sysroot_linux-${1#x86_}=$glibc_floor" >&2 ||
			die "conda-forge did not give sysroot_linux-${1#x86_} $glibc_floor, which our libraries are linked against"
		touch "$prefix/complete"
	} 9>"$cache/toolchain.lock"
}

has_c_tools() {
	have cc && have aarch64-linux-gnu-gcc &&
		[[ $(aarch64-linux-gnu-gcc -print-file-name=libc.a) == /* ]]
}

# After this, cargo builds for aarch64 and runs what it builds in the lab.
use_cross_toolchain() {
	[[ $(uname -sm) == 'Linux x86_64' ]] ||
		die "cross-compiling needs x86-64 Linux, not $(uname -sm); on arm64, run: cargo build --release"
	mkdir -p "$cache"
	{
		flock 9
		has_c_tools || install_packages gcc libc6-dev gcc-aarch64-linux-gnu libc6-dev-arm64-cross
		choose_rust
	} 9>"$cache/toolchain.lock"
	# Cargo splits a runner's path at spaces, so this one is found through PATH.
	export PATH=$PATH:$cross/lib CARGO_TARGET_DIR=$target_dir CARGO_BUILD_TARGET=$target \
		CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc \
		CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER=lab-runner
}
