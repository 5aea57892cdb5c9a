# shellcheck shell=bash
# The pinned sources of patches/sources, with any number of their patches applied.
# Source host.sh first.

: "${cache:?}" "${checkout:?}" "${cross:?}"

source "$cross/lib/debian.sh"

patches=$checkout/patches
downloads=$cache/downloads
rocm_cache=$cache/rocm

# Names what this host lacks, installs the given packages, waits for other users of the cache, and
# makes the folder $scratch, which lasts until the script ends.
prepare_host() {
	[[ $(uname -sm) == 'Linux x86_64' ]] ||
		die "this needs x86-64 Linux, not $(uname -sm); elsewhere, run patches/apply on a source tree and build that"
	[[ $cache != *[[:space:]]* ]] || die "ROCm cannot be built in $cache; set XDG_CACHE_HOME to a path with no space"
	install_packages git patch xz-utils debian-archive-keyring g++-aarch64-linux-gnu "$@"
	debian_mirror >/dev/null
	mkdir -p "$downloads" "$rocm_cache"
	exec 8>"$rocm_cache/lock"
	flock -n 8 || { say "waiting for another run that uses $rocm_cache"; flock 8; }
	git init -q --bare --template= "$rocm_cache/git"
	scratch=$(mktemp -d "$rocm_cache/scratch.XXXXXX")
	trap 'rm -rf "$scratch"' EXIT
}

# pinned NAME COLUMN
pinned() {
	local row
	while read -ra row; do
		if [[ ${row[0]:-} == "$1" ]]; then echo "${row[$2 - 1]}"; fi
	done <"$patches/sources"
}

source_file() { echo "$downloads/$(basename "$(pinned "$1" 3)")"; }

has_checksum() { [[ -f $1 && $(sha256sum <"$1") == "$2  -" ]]; }

# fetch_source NAME: fails, and prints why, if the file cannot be had. A wrong file is fatal.
fetch_source() {
	local file sum error
	file=$(source_file "$1") sum=$(pinned "$1" 2)
	has_checksum "$file" "$sum" && return
	say "fetching ${file##*/}"
	rm -f "$file.new"
	if ! error=$(download_from_pool "$(pinned "$1" 3)" "$file.new" 2>&1); then
		error=$(sed -n 's/^E: Failed to fetch [^ ]* *//p' <<<"$error")
		echo "cannot fetch ${file##*/} (${error%% \[IP*}); a copy can be put in $downloads"
		return 1
	fi
	has_checksum "$file.new" "$sum" || die "$file.new does not have the SHA-256 in patches/sources"
	mv "$file.new" "$file"
}

# unpack_source NAME DIR: a tarball's top folder, or the files of a package, become DIR.
unpack_source() {
	local file
	file=$(source_file "$1")
	rm -rf "$2"
	mkdir -p "$2"
	case $1:$file in
	linux-*) dpkg-deb --fsys-tarfile "$file" | tar -xO --wildcards './usr/src/linux-source-*.tar.xz' |
		tar -xJ --no-same-owner -C "$2" --strip-components=1 ;;
	*.deb) dpkg-deb -x "$file" "$2" ;;
	*) tar -xf "$file" --no-same-owner -C "$2" --strip-components=1 ;;
	esac
}

# unpacked NAME: prints a folder with the source as it came, which nothing may change.
unpacked() {
	local dir
	dir=$rocm_cache/pristine/$1-$(pinned "$1" 2 | cut -c-12)
	if [[ ! -d $dir ]]; then unpack_source "$1" "$dir.new" && mv "$dir.new" "$dir" || return; fi
	echo "$dir"
}

patch_count() {
	local files=("$patches/$1"/*.patch)
	echo ${#files[@]}
}

# git_in DIR ARGS...: one repository keeps every state of every series, and each DIR has an index.
git_in() {
	GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 GIT_INDEX_FILE=$1.index \
		git -C "$1" --git-dir="$rocm_cache/git" --work-tree=. "${@:2}"
}

# tree_id SERIES COUNT [DIFF...]: prints Git's name for the source with its first COUNT patches,
# and then the DIFFs.
tree_id() {
	local dir files=("$patches/$1"/*.patch) file
	dir=$(unpacked "$1") || return
	git_in "$dir" add --all --force || return
	for file in "${files[@]:0:$2}" "${@:3}"; do
		git_in "$dir" apply --cached --whitespace=nowarn "$file" || return
	done
	git_in "$dir" write-tree
}

# check_out SERIES COUNT DIR [DIFF...]: rewrites only the files that differ, so that builds are
# incremental.
check_out() {
	local id
	id=$(tree_id "$1" "$2" "${@:4}") || return
	mkdir -p "$3"
	git_in "$3" read-tree --reset -u "$id"
}
