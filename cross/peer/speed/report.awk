# Reads the guest's samples, sorted by value, and prints each median beside its target.

{ sample[$1, $2, $3, ++count[$1, $2, $3]] = $4 }

function median(work, peer, measure,    n) {
	if (!(n = count[work, peer, measure])) {
		print "bench: no " measure " for " peer " in " work >"/dev/stderr"
		exit 2
	}
	return (sample[work, peer, measure, int((n + 1) / 2)] + sample[work, peer, measure, int(n / 2) + 1]) / 2
}

function show(value, measure) {
	if (measure == "calls") return sprintf("%.4g", value)
	if (measure == "KiB") return sprintf("%.1f MiB", value / 1024)
	if (value >= 1e6) return sprintf("%.1f ms", value / 1e6)
	return sprintf("%.0f ns", value)
}

function line(title, ours, theirs, whose, ratio, target, verdict) {
	printf "%-32s %9s %9s %-7s %6s  %-7s %s\n", title, ours, theirs, whose, ratio, target, verdict
}

function judge(holds) {
	missed += !holds
	return holds ? "reached" : "MISSED"
}

# A row whose target is that `peer` costs at most `most` times what `other` does. 0 is no target.
function ratio_row(title, work, measure, peer, other, most,    ours, theirs, ratio) {
	ours = median(work, peer, measure)
	theirs = median(work, other, measure)
	ratio = sprintf(ours < theirs / 100 ? "%.4f" : "%.2f", ours / theirs)
	line(title, show(ours, measure), show(theirs, measure), NAME[other], ratio,
		most ? "<= " most : "-", most ? judge(ours <= most * theirs) : "-")
}

function operation_rows(title, work, most,    ours) {
	ratio_row(title, work, "ns", "thunk", "rocr", most)
	ours = median(work, "thunk", "calls")
	line("  system calls", show(ours, "calls"), show(median(work, "rocr", "calls"), "calls"), "ROCr",
		"-", "none", judge(ours == 0))
}

END {
	NAME["rocr"] = "ROCr"; NAME["bare"] = "bare C"; NAME[10000] = "10,000"
	line("", "kfd-thunk", "against", "", "ratio", "target", "verdict")
	ratio_row("Start to first completed packet", "start", "ns", "thunk", "bare", 1.2)
	ratio_row("", "start", "ns", "thunk", "rocr", 0)
	ratio_row("  system calls", "start", "calls", "thunk", "bare", 0)
	ratio_row("", "start", "calls", "thunk", "rocr", 0.2)
	operation_rows("Publish one packet", "publish", 1)
	operation_rows("Allocate and free 4 KiB of GTT", "gtt", 0.5)
	operation_rows("Allocate and free 4 KiB of VRAM", "vram", 0.5)
	operation_rows("Make and free a signal", "signal", 0.5)
	ratio_row("Replace one of 100,000 buffers", "live", "ns", 100000, 10000, 1.5)
	ratio_row("Memory, less the save area", "memory", "KiB", "thunk", "rocr", 0.5)
	exit missed > 0
}
