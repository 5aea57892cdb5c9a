# usage: awk -v theirs=TITLE [-v whole=1] -f judge.awk DIFFERENCES THEIRS OURS [THEIRS OURS...]
#
# Each observation must be the same in a pair of transcripts, or differ just as a rule of
# DIFFERENCES says. Nothing excuses ours for being BROKEN, crashing or hanging, unless the rule
# spells that value out. With `whole`, every rule must be used. There is a verdict for each group.
BEGIN {
	read_rules(ARGV[1])
	for (pair = 2; pair < ARGC; pair += 2) judge(ARGV[pair], ARGV[pair + 1])
	for (r = 1; whole && r <= rules; r++)
		if (!used[r] && applies(r)) print "FAILED: this difference is listed, and does not occur: " text[r]
	for (r = explained + 1; r <= rules; r++) print "FAILED: this difference has no reason: " text[r]
}

# A rule for one page size says nothing of another.
function applies(r) { return !match(text[r], /^[0-9]+k: /) || substr(text[r], 1, RLENGTH - 2) in judged }

function as_regex(pattern) {
	gsub(/[][\\.^$+?()]/, "\\\\&", pattern)
	gsub(/[{}]/, "[&]", pattern)
	gsub(/\*/, ".*", pattern)
	return pattern
}

function read_rules(file,    line, part) {
	while ((getline line <file) > 0) {
		if (line ~ /^\t/) {
			explained = rules
		} else if (line !~ /^(#|$)/) {
			text[++rules] = line
			split(line, part, / +\| +/)
			name_rule[rules] = "(^|: )" as_regex(part[1]) "( #[0-9]+)?$"
			their_rule[rules] = "^" as_regex(part[2]) "$"
			our_rule[rules] = "^" as_regex(part[3]) "$"
			literal[rules] = part[3]
		}
	}
}

# A name that comes again is numbered.
function read_transcript(file, side,    line, part, name, seen, lines) {
	while ((getline line <file) > 0) {
		split(line, part, "\t")
		name = part[1] (seen[part[1]]++ ? " #" seen[part[1]] : "")
		if (!(name in listed)) names[listed[name] = ++count] = name
		value[side, name] = part[2]
		lines++
	}
	close(file)
	if (!lines) print "FAILED: nothing was observed in " file
}

function is_bad(ours) { return ours ~ /^(BROKEN|crashes|hangs)/ }

function is_listed(name, their, ours,    r) {
	for (r = 1; r <= rules; r++)
		if (name ~ name_rule[r] && their ~ their_rule[r] && (is_bad(ours) ? ours == literal[r] : ours ~ our_rule[r]))
			return used[r] = 1
	return 0
}

function judge(their_file, our_file,    scenario, i, name, group, their, ours, groups, order, n, differing, wrong) {
	count = 0
	split("", listed)
	split("", value)
	read_transcript(their_file, "theirs")
	read_transcript(our_file, "ours")
	scenario = our_file
	sub(/.*\//, "", scenario)
	sub(/\.ours$/, "", scenario)
	judged[scenario]

	for (i = 1; i <= count; i++) {
		name = group = names[i]
		sub(/: .*/, "", group)
		if (!n[group]++) order[++groups] = group
		their = ("theirs", name) in value ? value["theirs", name] "" : "missing"
		ours = ("ours", name) in value ? value["ours", name] "" : "missing"
		if (their == ours && !is_bad(ours)) continue
		if (is_listed(scenario ": " name, their, ours)) differing[group]++
		else wrong[group] = wrong[group] "\n    " name " | " their " | " ours
	}
	for (i = 1; i <= groups; i++) {
		group = order[i]
		if (group in wrong)
			print "FAILED: " scenario ": " group ": observation | " theirs " | ours" wrong[group]
		else
			printf "ok: %s: %s: %d observations, %d different as listed\n", scenario, group, n[group], differing[group]
	}
}
