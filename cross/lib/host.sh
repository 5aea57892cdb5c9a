# shellcheck shell=bash
# What every script in cross/ and .ci/ needs: paths, messages and Debian packages.

cross=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
# shellcheck disable=SC2034
checkout=$(dirname "$cross") cache=${XDG_CACHE_HOME:-$HOME/.cache}/kfdprobe

say() { echo "${0##*/}: $*" >&2; }
die() { say "$@"; exit 1; }
have() { command -v "$1" >/dev/null; }

# copying_errors FILE COMMAND...: its standard error goes to FILE as well. It needs pipefail.
copying_errors() { { "${@:2}" 2>&1 >&3 3>&- | tee "$1" >&2; } 3>&1; }

# As `lab run`, but a kernel warning or a complaint of the virtual GPU's is a failure too.
strict_lab_run() {
	local errors status=0
	errors=$(mktemp)
	copying_errors "$errors" "$cross/lab/lab" run "$@" || status=$?
	if ((status == 0)) && grep -aq 'lab: kernel: ' "$errors"; then
		say "the guest's kernel complained"
		status=1
	fi
	rm "$errors"
	return $status
}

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
