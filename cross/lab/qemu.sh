# shellcheck shell=bash
# The lab's emulator: trixie's QEMU 10 with its own libraries, so that every host judges alike.
# Debian 12's QEMU 7.2 translates a program afresh at each address that it is loaded at.

qemu_folder=${cache:?}/qemu

fetch_qemu() {
	local cache=$qemu_folder apt_arch deb
	[[ ! -f $cache/tree/unpacked ]] || return 0
	install_packages debian-archive-keyring
	say "fetching QEMU"
	# shellcheck disable=SC2034
	apt_arch=$(dpkg --print-architecture)
	update_suite trixie
	suite_apt trixie install -y --download-only --no-install-recommends qemu-system-arm ipxe-qemu
	rm -rf "$cache/tree"
	for deb in "$cache"/apt/trixie/archives/*.deb; do dpkg-deb -x "$deb" "$cache/tree"; done
	rm -rf "$cache/apt"
	touch "$cache/tree/unpacked"
}

# Leaves in $qemu the command for a machine with no device, which stops when its guest does.
require_qemu() {
	local usr=$qemu_folder/tree/usr loader libraries
	if [[ ${LAB_QEMU:-} ]]; then
		have "$LAB_QEMU" || die "LAB_QEMU names no program: $LAB_QEMU"
		qemu=("$LAB_QEMU")
	else
		[[ -f $qemu_folder/tree/unpacked ]] || locked fetch_qemu
		loader=("$usr"/lib/*-linux-gnu*/ld*.so.[0-9])
		libraries=${loader[0]%/*}
		export QEMU_MODULE_DIR=$libraries/qemu
		qemu=("${loader[0]}" --library-path "$libraries" "$usr/bin/qemu-system-aarch64" -L "$usr/share/qemu")
	fi
	qemu+=(-nodefaults -display none -no-reboot -nic none -cpu cortex-a76)
}
