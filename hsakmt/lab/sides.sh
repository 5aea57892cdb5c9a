# shellcheck shell=dash
# Runs a program in the guest on one library or the other. The share is the script's own folder.

share=${0%/*}
# A share is slow to load from.
cp "$share"/bin/* /usr/local/bin
cp -r "$share/ours" /ours
# QEMU translates code anew at each address. Without randomisation, only a first run pays for that.
echo 0 >/proc/sys/kernel/randomize_va_space

folder_of() { if [ "$1" = ours ]; then echo /ours; else echo /usr/lib/aarch64-linux-gnu; fi; }

# on amd|ours [NAME=VALUE...] COMMAND...: ends the guest's job unless the loader took that library.
on() {
	local folder status=0
	folder=$(folder_of "$1")
	shift
	rm -f /tmp/loaded.*
	LD_LIBRARY_PATH=$folder LD_DEBUG=files LD_DEBUG_OUTPUT=/tmp/loaded env "$@" || status=$?
	if [ "$(sed -n 's/.*calling init: \(.*libhsakmt.*\)/\1/p' /tmp/loaded.* | sort -u)" != "$folder/libhsakmt.so.1" ]; then
		echo "FAILED: $* did not load $folder/libhsakmt.so.1" >&3
		exit 1
	fi
	return $status
}
exec 3>&1
