# shellcheck shell=bash
# What every script in cross/ and .ci/ needs: paths, messages and Debian packages.

cross=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
# shellcheck disable=SC2034
checkout=$(dirname "$cross") cache=${XDG_CACHE_HOME:-$HOME/.cache}/kfdprobe

say() { echo "${0##*/}: $*" >&2; }
die() { say "$@"; exit 1; }
bad_usage() { say "$@"; usage >&2; exit 2; }
have() { command -v "$1" >/dev/null; }

# Installs those of the named Debian packages that are missing.
install_packages() {
	local package missing=() sudo=()
	have apt-get || die "this host has no apt-get; install its equivalents of Debian's $*"
	for package; do
		[[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
			missing+=("$package")
	done
	((${#missing[@]})) || return 0
	if ((EUID != 0)); then
		have sudo || die "there is no sudo; as root, run: apt-get install ${missing[*]}"
		sudo=(sudo)
	fi
	say "installing ${missing[*]}"
	"${sudo[@]}" apt-get -qq update >&2 || say "going on with the package lists as they are"
	"${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
		apt-get -qq -o DPkg::Lock::Timeout=600 install --no-install-recommends "${missing[@]}" >&2
}
