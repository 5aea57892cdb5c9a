# Reads the output of `strace -f`, and prints `sample` and then the system calls for each operation,
# once the program is warm. With `to_first_packet`, a packet's completion ends the count instead.

/write\(1, "barrier:/ && to_first_packet { operations = 1; ended = 1; exit }
/write\(1, "time:/ { ended = 1; exit }
$2 ~ /^[a-z_0-9]+\(/ { calls++; seen = 1 }
/write\(1, "warm:/ { operations = $4 + 0; calls = 0 }

END {
	if (!(seen && operations && ended)) exit 1
	print sample calls / operations
}
