# shellcheck shell=bash
# What check and bench share. Source it once the options are read, with $library set.

here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
# shellcheck source-path=SCRIPTDIR source=../../cross/lib/host.sh
source "$here/../../cross/lib/host.sh"
# shellcheck source-path=SCRIPTDIR source=../../cross/lib/toolchain.sh
source "$cross/lib/toolchain.sh"
# shellcheck source-path=SCRIPTDIR source=../../cross/lib/peer.sh
source "$cross/lib/peer.sh"
# shellcheck source-path=SCRIPTDIR source=../../cross/lib/sources.sh
source "$cross/lib/sources.sh"

library=${library:-$checkout/dist/aarch64/libhsakmt.so.1}
guest_libraries=${cache%/*}/kfd-kernel-lab/root-rocm-trixie/tree/usr/lib/aarch64-linux-gnu

# Makes the folder $work, which lasts until the script ends, with our library and AMD's headers.
prepare_work() {
	local why
	[[ -f $library ]] || die "there is no $library; run cross/build, or name a file with --library"
	[[ -f $guest_libraries/libhsakmt.so.1 ]] || "$cross/lab/lab" build
	work=$(mktemp -d)
	trap 'rm -rf "$work"' EXIT
	mkdir -p "$downloads" "$work"/{bin,ours}
	cp "$library" "$work/ours/libhsakmt.so.1"
	cp "$here/sides.sh" "$work"
	why=$(fetch_source thunk-6.2.4) || die "$why"
	unpack_source thunk-6.2.4 "$work/thunk"
	# Its kfd_ioctl.h includes this for the integer types alone.
	mkdir "$work/thunk/include/libdrm"
	echo '#include <linux/types.h>' >"$work/thunk/include/libdrm/drm.h"
}

# hsakmt_cc ARGS...: compiles with AMD's headers, and links with AMD's library.
hsakmt_cc() {
	peer_cc -isystem "$work/thunk/include" "$@" -Wl,--unresolved-symbols=ignore-in-shared-libs \
		"$guest_libraries"/{libhsakmt,libdrm_amdgpu}.so.1
}
