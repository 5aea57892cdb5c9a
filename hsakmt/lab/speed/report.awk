# Reads the guest's samples, sorted by value, and prints the medians of each row side by side.
BEGIN { FS = "|" }

{
	sample[$1, $3, $4, ++count[$1, $3, $4]] = $5
	title[$1] = $2
}

function quantile(row, side, measure, fraction,    n, at) {
	if (!(n = count[row, side, measure])) {
		print "bench: no " measure " for " side " in " title[row] >"/dev/stderr"
		exit 2
	}
	at = 1 + (n - 1) * fraction
	return (sample[row, side, measure, int(at)] + sample[row, side, measure, int(at + 0.5)]) / 2
}

function show(ns) { return ns >= 1e6 ? sprintf("%.2f ms", ns / 1e6) : sprintf("%.1f us", ns / 1e3) }

function line(name, ours, amd, ratio, our_calls, amd_calls, verdict) {
	printf "%-40s %10s %10s %6s %7s %7s  %s\n", name, ours, amd, ratio, our_calls, amd_calls, verdict
}

# Both libraries leave most of the work to the driver, so equal times are the usual case, and noise
# must not decide it.
function is_slower(row, one, other) {
	return quantile(row, one, "ns", 0.5) > 1.05 * quantile(row, other, "ns", 0.5) &&
		quantile(row, one, "ns", 0.25) > quantile(row, other, "ns", 0.75)
}

function verdict(row) {
	return is_slower(row, "ours", "amd") ? "SLOWER" : is_slower(row, "amd", "ours") ? "faster" : "level"
}

END {
	printf "%-40s %21s %6s %15s\n", "", "median time", "", "system calls"
	line("", "ours", "AMD's", "ratio", "ours", "AMD's", "ours is")
	for (row = 1; row in title; row++) {
		ours = quantile(row, "ours", "ns", 0.5)
		amd = quantile(row, "amd", "ns", 0.5)
		line(title[row], show(ours), show(amd), sprintf("%.2f", ours / amd),
			sprintf("%.1f", quantile(row, "ours", "calls", 0.5)),
			sprintf("%.1f", quantile(row, "amd", "calls", 0.5)), verdict(row))
		slower += verdict(row) == "SLOWER"
	}
	exit slower > 0 || row == 1
}
