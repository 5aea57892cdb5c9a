# shellcheck shell=bash disable=SC2154
# What holds of every series: the form of its patches, and what patches/apply does with them.

check_the_series() {
	local tarball
	holds 'git reads each patch, and each says who is affected and where upstream stands' is_well_formed
	if [[ $series == linux-* ]]; then
		check_linux_source
	elif needs_sources; then
		tarball=$(source_file "$series")
		holds "patches/apply applies it to ${tarball##*/}, twice, and in reverse, and spares a tree that it does not fit" applies
	fi
}

is_well_formed() {
	local file header total n=0
	total=$(patch_count "$series")
	for file in "$patches/$series"/*.patch; do
		echo "$file"
		n=$((n + 1))
		[[ ${file##*/} == $(printf %04d $n)-* ]]
		grep -q "^Subject: \[PATCH 0*$n/$total\] " "$file"
		header=$(git mailinfo "$work/message" "$work/diff" <"$file")
		grep -qx 'Author: The kfdprobe developers' <<<"$header"
		grep -q '^Affected: .' "$work/message"
		grep -q '^Upstream: .' "$work/message"
	done
}

# has_patches DIR COUNT: the tree is what Git makes of that many patches.
has_patches() {
	git_in "$1" add --all --force
	[[ $(git_in "$1" write-tree) == "$(tree_id "$series" "$2")" ]]
}

applies() {
	local tree=$work/applied files=("$patches/$series"/*.patch) report victim
	unpack_source "$series" "$tree"
	patch -s -d "$tree" -p1 --no-backup-if-mismatch -i "${files[0]}"
	# As in a package, which has the patches and no other script.
	cp -R "$patches" "$work/patches"
	"$work/patches/apply" "$series" "$tree"
	has_patches "$tree" ${#files[@]}
	report=$("$patches/apply" "$series" "$tree")
	[[ $(grep -c '^already has' <<<"$report") == "${#files[@]}" ]]
	has_patches "$tree" ${#files[@]}
	"$patches/apply" --reverse "$series" "$tree"
	has_patches "$tree" 0

	victim=$(sed -n 's|^+++ b/||p' "${files[-1]}" | tail -n 1)
	mv "$tree/$victim" "$work/victim"
	echo 'another version' >"$tree/$victim"
	if report=$("$patches/apply" "$series" "$tree" 2>&1); then return 1; fi
	[[ $report == *'does not fit'* && $(<"$tree/$victim") == 'another version' ]]
	mv "$work/victim" "$tree/$victim"
	has_patches "$tree" 0
}
