# Reads demangled aarch64 assembly. For each function whose name matches `name`, prints one line of
# its barriers and its stores, other than those to the stack: "dmb oshst; stlr; str; ", or "none".

# A C++ thunk only adjusts `this`, and jumps to the function.
/^\t\.type\t.*, %function$/ { inside = $0 ~ name && $0 !~ /\.cold|virtual thunk to /; line = ""; next }
!inside { next }
$1 == "dmb" || $1 == "dsb" { line = line $1 " " $2 "; " }
$1 ~ /^stlr/ { line = line "stlr; " }
$1 ~ /^st(u?r[bh]?|p)$/ && $0 !~ /\[(sp|x29)/ { line = line "str; " }
$1 == ".size" { print line ? line : "none"; inside = 0 }
