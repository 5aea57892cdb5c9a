# usage: awk -f judge.awk DIFFERENCES REPORT...
#
# A report has ROCr's fields, a line "--", and then ours. Each field must be the same in the two,
# or differ just as a line of DIFFERENCES says.
BEGIN { FS = "\t" }

FILENAME == ARGV[1] {
	if (/^(#|$)/) next
	if (sub(/^\t/, "")) {
		while (explained < rules) reason[++explained] = $0
	} else {
		split($0, part, / +/)
		rule[++rules] = "(^|[.])" part[1] "\t(" part[2] ")\t(" part[3] ")$"
	}
	next
}

FNR == 1 { judge(); title = FILENAME; sub(/.*\//, "", title); side = "rocr" }
$0 == "--" { side = "ours"; next }
{
	if (!($1 in listed)) fields[listed[$1] = ++count] = $1
	value[side, $1] = $2
}

END {
	judge()
	printf "%d passed, %d failed\n", passed, failed
	exit failed || !passed
}

function judge(    i, r, field, rocr, ours) {
	if (count) print "== " title
	for (i = 1; i <= count; i++) {
		field = fields[i]
		rocr = ("rocr", field) in value ? value["rocr", field] "" : "missing"
		ours = ("ours", field) in value ? value["ours", field] "" : "missing"
		if (rocr == ours) {
			printf "same       %s: %s\n", field, ours
			passed++
			continue
		}
		for (r = 1; r <= explained && (field "\t" rocr "\t" ours) !~ rule[r]; r++)
			;
		printf "%-10s %s: ROCr %s, ours %s\n", r <= explained ? "different" : "FAILED", field, rocr, ours
		print "           " (r <= explained ? reason[r] : "No reason is stated.")
		if (r <= explained) passed++; else failed++
	}
	count = 0
	split("", listed)
	split("", value)
}
