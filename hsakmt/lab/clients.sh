# shellcheck shell=bash
# What hip and kfdtest share: their options, and Debian's arm64 packages. Define `usage` first.

# shellcheck source-path=SCRIPTDIR source=lib.sh
source "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/lib.sh"

client_cache=$cache/clients/$(basename "$(readlink -f "$0")")
# That of the lab's --rocm guest.
suite=trixie

bad_usage() { say "$@"; exit 2; }

# Sets $library and $pages, and leaves the other arguments in $operands.
parse_options() {
	pages=4k operands=()
	while (($#)); do
		case $1 in
		-h | --help) usage; exit ;;
		--library | --pages)
			(($# > 1)) || bad_usage "$1 lacks its value"
			if [[ $1 == --library ]]; then library=$2; else pages=$2; fi
			shift
			;;
		-*) bad_usage "unknown option $1; see --help" ;;
		*) operands+=("$1") ;;
		esac
		shift
	done
	[[ $pages =~ ^(4|16|64)k$ ]] || bad_usage "--pages takes 4k, 16k or 64k"
	[[ -f $library ]] || bad_usage "there is no $library; run cross/build, or name one with --library"
	[[ $(od -An -tx1 -N20 -w20 "$library") =~ ^\ 7f\ 45\ 4c\ 46.*03\ 00\ b7\ 00$ ]] ||
		bad_usage "$library is not a shared library for aarch64"
}

# locked COMMAND...: for whatever writes to this client's cache.
locked() {
	mkdir -p "$client_cache"
	(flock 9; "$@") 9>"$client_cache/lock"
}

# unpack_packages DIR PACKAGE...: without their dependencies, and only once.
unpack_packages() {
	local dir=$1 cache=$client_cache deb
	shift
	[[ -f $dir/packages && $(<"$dir/packages") == "$*" ]] && return
	say "fetching arm64 packages of Debian $suite into $dir: $*"
	rm -rf "$dir"
	mkdir -p "$dir"
	(update_suite $suite && cd "$dir" && suite_apt $suite download "$@") ||
		die "cannot fetch them from $(debian_mirror)"
	for deb in "$dir"/*.deb; do
		dpkg-deb -x "$deb" "$dir"
		rm "$deb"
	done
	rm -rf "$cache/apt"
	echo "$*" >"$dir/packages"
}

# in_guest LAB-OPTIONS... -- COMMAND...
in_guest() {
	"$cross/lab/lab" run --rocm=$suite --pages "$pages" --share "$work" --share "$client_cache" "$@"
}
