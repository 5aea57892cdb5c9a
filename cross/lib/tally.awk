# Judges the log of one step of cross/test, and prints "PASSED FAILED SKIPPED".
#
# libtest has no way to skip a test as it runs, so a test says `skipped: WHY` and returns. That
# counts as skipped here. A test that makes the virtual GPU complain says `provokes: WORDS` first,
# which excuses the complaints with those words. Nothing excuses the kernel's own warnings.

function is_excused(line,    words) {
	if (line ~ /WARNING:|BUG:|Internal error|Kernel panic/) return 0
	for (words in provoked) if (index(line, words)) return 1
	return 0
}

/^ok: / { passed++ }
/^FAILED: / { failed++ }

/^running [0-9]+ tests?$/ { split("", provoked); in_libtest = 1 }
# With one thread, a test's name comes before what it says and its verdict after, and it may give
# several reasons. With more, its name comes only with the verdict, and each reason is one test's.
/^test .* \.\.\. / { in_test = 1; is_skipped = 0 }
/^(test .* \.\.\. )?(ok|FAILED|ignored(, .*)?)$/ { in_test = 0 }
/^(test .* \.\.\. )?skipped: / && !(in_test && is_skipped++) { passed -= in_libtest; skipped++ }
/^(test .* \.\.\. )?provokes: ./ { provoked[substr($0, index($0, "provokes: ") + 10)] }
/^test result: / { passed += $4; failed += $6; skipped += $8; in_libtest = in_test = 0 }

/lab: kernel: / && !is_excused($0) {
	print "FAILED: no test provoked this: " $0 >"/dev/stderr"
	failed++
}

END { print (passed > 0 ? passed : 0), failed + 0, skipped + 0 }
