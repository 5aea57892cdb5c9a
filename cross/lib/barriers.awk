# Reads objdump's disassembly for cross/barriers, and prints one line for each check.

BEGIN { FS = "\t" }

/^[0-9a-f]+ <.*>:$/ {
	name = $0
	sub(/^[0-9a-f]+ </, "", name)
	sub(/(::h[0-9a-f]+)?(\.llvm\.[0-9]+)?>:$/, "", name)
	gsub(/[<>]/, "", name)
	ours = name ~ /kfd_thunk::|kfdprobe::/
	entry[name] = count + 1
}

ours && /^ *[0-9a-f]+:\t/ {
	address = $1
	gsub(/[ :]/, "", address)
	code[++count] = $3 == "" ? $2 : $2 " " $3
	owner[count] = name
	index_of[address] = count
	if (code[count] == "dsb st") drains++
}

function check(what, holds) {
	print (holds ? "ok: " : "FAILED: ") what
	if (!holds) failures++
}

function check_register_store(name, width,    i) {
	i = entry["kfd_thunk::barrier::" name]
	check(name " is dmb oshst and then one str",
		code[i] == "dmb oshst" && code[i + 1] ~ "^str " width "1, \\[x0\\]$" && code[i + 2] == "ret")
}

# Follows every path through Queue::publish. `stage` is the last of these that a path has passed:
# the start, the load barrier, the claim of a slot, the store barrier.
function follow(i, stage,    op, to) {
	for (; owner[i] == PUBLISH && !visited[i, stage]++; i++) {
		op = code[i]
		if (op ~ /^(ret|brk)/) return
		if (op == "dmb oshld") {
			stage = "observed"
			if (!follows_load(i)) unobserved++
		} else if (op ~ /__aarch64_cas8|^(cas|stxr) /) {
			claims++
			if (stage != "observed") unobserved++
			stage = "claimed"
		} else if (op == "dmb oshst" && stage == "claimed") {
			stage = "published"
		} else if (op ~ /^st/ && op !~ /\[(sp|x29)/ && stage == "published") {
			# A header is the one 32-bit store. Anything else would be part of a body.
			if (op ~ /^str w/) headers++; else late_stores++
		} else if (op ~ /^bl? .*(store_register|ring_legacy_doorbell)/) {
			if (op ~ /store_register64/) doorbells++
			if (stage != "published") unpublished++
			return
		} else if (op ~ /^(b|b\.[a-z]+|[ct]bn?z) / && match(op, /[0-9a-f]+ </)) {
			to = index_of[substr(op, RSTART, RLENGTH - 2)]
			follow(to, stage)
			if (op ~ /^b /) return
		}
	}
}

# Whether the last access before this instruction is a 64-bit load.
function follows_load(i) {
	while (--i > 0 && (code[i] !~ /^(ld|st|bl? )/ || code[i] ~ /\[(sp|x29)/)) continue
	return code[i] ~ /^ldu?r x/
}

END {
	check_register_store("store_register64", "x")
	check_register_store("store_register32", "w")

	PUBLISH = "kfd_thunk::queue::Queue::publish"
	follow(entry[PUBLISH], "start")
	check("publish has dmb oshld between loading the read index and claiming a slot",
		claims && !unobserved)
	check("publish has dmb oshst between a packet's body and its header",
		headers && !late_stores && !unpublished)
	check("publish rings the doorbell through store_register64", doorbells)
	check("writes to VRAM are drained with dsb st", drains)
	exit failures > 0
}
