# shellcheck shell=bash
# What lab and stock share.

here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
source "$here/../lib/host.sh"

# The lab has a cache and a failure status of its own.
cache=${XDG_CACHE_HOME:-$HOME/.cache}/kfd-kernel-lab
die() { say "$@"; exit 125; }

source "$here/../lib/debian.sh"
source "$here/qemu.sh"

archive() { (cd "$1" && find . | cpio --quiet -o -H newc -R 0:0); }

# Runs a build step, one at a time, with its output kept off COMMAND's stdout.
locked() {
	local status
	mkdir -p "$cache"
	set +e
	(set -e; flock 9; "$@") 9>"$cache/lock" >&2 </dev/null
	status=$?
	set -e
	((status == 0)) || die "the step $1 failed"
}
