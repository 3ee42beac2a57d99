#!/bin/sh
# GNU ld leaves out the search table when it cannot parse one input's .eh_frame.
# expect: frame-no-table
[ "$BAD" = 0 ] && letter=S || letter=Q
cat > odd.s <<EOF
	.section .eh_frame, "a", @progbits
	.long 2f - 1f
1:	.long 0
	.byte 1
	.string "z$letter"
	.byte 1, 0x78, 16, 0
	.balign 8, 0
2:	.section .note.GNU-stack, "", @progbits
EOF
gcc -g "$TESTDATA/frames/main.c" "$TESTDATA/frames/victim.S" odd.s -o out
