# shellcheck shell=bash
# Fetches from any Debian suite, without root. The script that sources this
# defines `die`, and `cache`, under which each suite keeps its own apt state.

: "${cache:?}"

debian_mirror() {
	local mirror
	# shellcheck disable=SC2016
	mirror=${LAB_MIRROR:-$(apt-get indextargets --no-release-info --format '$(REPO_URI)' |
		sed -n '\,/debian/\?$,p' | sed -n 1p)}
	[[ $mirror ]] || die "no Debian mirror among the apt sources; set LAB_MIRROR"
	echo "$mirror"
}

# download_from_pool PATH FILE: fetches pool/main/PATH as apt would, through its proxy. Nothing
# vouches for the file: that is the caller's job.
download_from_pool() {
	local mirror
	mirror=$(debian_mirror) || return
	/usr/lib/apt/apt-helper -qq -o APT::Sandbox::User="$(id -un)" \
		download-file "${mirror%/}/pool/main/$1" "$2"
}

# find_hip SUITE: names the packages of its HIP: the libraries, and the compiler's bitcode.
# shellcheck disable=SC2034
find_hip() {
	case $1 in
	trixie) hip_libraries=(libamdhip64-5 libhiprtc-builtins5) hip_bitcode=rocm-device-libs-17 ;;
	sid) hip_libraries=(libamdhip64-6 libhiprtc6 libhiprtc-builtins6) hip_bitcode=rocm-device-libs-21 ;;
	experimental) hip_libraries=(libamdhip64-7 libhiprtc7 libhiprtc-builtins7) hip_bitcode=rocm-device-libs-22 ;;
	*) die "no HIP is known for the suite '$1'; choose trixie, sid or experimental" ;;
	esac
}

# apt-get for one suite's packages, apart from the host's own apt state. They are arm64's, unless
# `apt_arch` names another architecture.
suite_apt() {
	local state=$cache/apt/$1 suite=$1 arch=${apt_arch:-arm64}
	shift
	apt-get -qq -o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts=- \
		-o Dir::State="$state" -o Dir::State::status="$state/status" -o Dir::Cache="$state" \
		-o APT::Architecture="$arch" -o APT::Architectures="$arch" -o Acquire::Languages=none \
		-o APT::Sandbox::User="$(id -un)" -o Debug::NoLocking=true \
		-o APT::Default-Release="$suite" "$@"
}

# update_suite SUITE [deb-src]: fetches the suite's package list, and with
# deb-src its list of sources too.
update_suite() {
	local state=$cache/apt/$1 mirror type suite suites=("$1")
	# It is not a whole distribution, and takes the rest from sid.
	[[ $1 != experimental ]] || suites+=(sid)
	mirror=$(debian_mirror) || exit
	rm -rf "$state/archives"
	mkdir -p "$state/lists/partial" "$state/archives/partial"
	: >"$state/status"
	for type in deb "${@:2}"; do
		for suite in "${suites[@]}"; do
			echo "$type [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main"
		done
	done >"$state/sources.list"
	suite_apt "$1" update
}

# is_unpacked DIR SUITE PACKAGE...
is_unpacked() { [[ -f $1/packages && $(<"$1/packages") == "${*:3}" ]]; }

# unpack_debian_packages DIR SUITE PACKAGE...: without their dependencies, and only once. It has apt
# state of its own, so that it can run beside the other scripts.
unpack_debian_packages() {
	local dir=$1 suite=$2 cache=$1 deb
	shift 2
	mkdir -p "${dir%/*}"
	{
		flock 9
		is_unpacked "$dir" "$suite" "$@" && return
		say "fetching arm64 packages of Debian $suite into $dir: $*"
		rm -rf "$dir"
		mkdir -p "$dir/usr/lib"
		ln -s usr/lib "$dir"
		(update_suite "$suite" && cd "$dir" && suite_apt "$suite" download "$@") ||
			die "cannot fetch them from $(debian_mirror)"
		for deb in "$dir"/*.deb; do
			dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink -C "$dir"
		done
		rm -rf "$dir"/*.deb "$dir/apt"
		echo "$*" >"$dir/packages"
	} 9>"$dir.lock"
}
