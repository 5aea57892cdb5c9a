# Judges kfdtest's runs: awk -v pages=4k [-v filtered=1] -f kfdtest-judge.awk kfdtest-list AMD.log OURS.log

# The reason that kfdtest-list gives for a test under a kind of rule, or "".
function reason_for(name, kind,    i) {
	for (i = 1; i <= rules; i++) if (kinds[i] == kind && name ~ patterns[i]) return reasons[i]
	return ""
}

function show(side, name,    text) {
	text = output[side, name]
	gsub(/\n/, "\n    " side ": ", text)
	if (text != "") print substr(text, 2)
}

function report(verdict, name, note) {
	count[verdict]++
	printf "%-8s %-8s %-8s %s%s\n", verdict, result["amd", name], result["ours", name], name, note ? ": " note : ""
	if (filtered) show("amd", name)
	if (filtered || verdict == "FAILED") show("ours", name)
}

function judge(name,    amd, ours, excuse, large) {
	amd = result["amd", name]
	ours = result["ours", name]
	large = pages == "4k" ? "" : reason_for(name, "large")
	excuse = large ? large : reason_for(name, "differs")
	if (amd == "" && ours == "") report("skipped", name, reason_for(name, "omit"))
	else if (ours == "passes") report("ok", name)
	else if (large && ours != "skips") report("FAILED", name, "it must skip, as " large)
	else if (ours ~ /crashes|hangs/ && ours != amd) report("FAILED", name)
	else if (amd == "passes") report(excuse ? "skipped" : "FAILED", name, excuse)
	else if (amd == "skips" && ours != "skips") report(excuse ? "skipped" : "FAILED", name, excuse)
	else if (ours == "skips") report("skipped", name, why_skipped["ours", name])
	else report("skipped", name, "passes on neither")
}

# Some tests provoke the driver, so a warning counts only if AMD's library does not get it too.
function judge_warnings(    i) {
	for (i = 1; i <= warnings; i++) {
		if (("amd", warning[i]) in warned) continue
		count["FAILED"]++
		printf "%-26s only on ours: %s\n", "FAILED", warning[i]
	}
}

FILENAME == ARGV[1] {
	if ($1 ~ /^(omit|differs|large|returns)$/) {
		for (i = 2; i <= NF; i++) {
			kinds[++rules] = $1
			patterns[rules] = "^" $i "$"
			gsub(/\./, "[.]", patterns[rules])
			gsub(/\*/, ".*", patterns[rules])
		}
	} else if (sub(/^\t/, "")) {
		while (explained < rules) reasons[++explained] = $0
	}
	next
}

{ side = FILENAME == ARGV[2] ? "amd" : "ours" }

/^@ listed / { if (side == "amd") names[++listed] = $3; next }
/^@ test / { name = $3; is_ok = 0; has_failure = 0; why = reason_for(name, "returns"); next }
/^@ status / {
	if ($3 == 0 && is_ok && !has_failure) result[side, name] = why ? "skips" : "passes"
	else if ($3 == "timeout") result[side, name] = "hangs"
	# SIGKILL is what a test gets for outgrowing the guest.
	else result[side, name] = $3 > 128 && $3 != 128 + 9 ? "crashes" : "fails"
	why_skipped[side, name] = why
	next
}
# The virtual GPU's complaints are left out: kfdtest submits work that it does not model.
/^@ kernel / {
	if (!match($0, /WARNING:|BUG:/)) next
	$0 = substr($0, RSTART)
	gsub(/ CPU: [0-9]+ PID: [0-9]+|,? CPU#[0-9]+.*/, "")
	if (!warned[side, $0]++ && side == "ours") warning[++warnings] = $0
	next
}

/./ { output[side, name] = output[side, name] "\n" $0 }
/\[       OK \]/ { is_ok = 1 }
# A forked child's failure need not reach the exit status.
/: Failure$/ { has_failure = 1 }
# kfdtest reports a test that does not apply as passed. Only its log tells.
/Skipping test|Skip test|skipping the test|Test is skipped|Exiting\.$|SVM API not supported|Failed to (get gpu node|allocate system buffer)/ {
	why = $0
	sub(/^.*\] /, "", why)
	sub(/^(\033\[[0-9;]*m)*(Skipping test: )?/, "", why)
}

END {
	if (!listed) {
		print "kfdtest: no test has such a name" >"/dev/stderr"
		exit 2
	}
	printf "%-8s %-8s %-8s %s\n", "", "AMD's", "ours", "test"
	for (n = 1; n <= listed; n++) judge(names[n])
	judge_warnings()
	if (!filtered && !count["ok"]) {
		count["FAILED"]++
		printf "%-26s no test passes on ours\n", "FAILED"
	}
	printf "%d passed, %d failed, %d skipped\n", count["ok"], count["FAILED"], count["skipped"]
	exit count["FAILED"] > 0
}
