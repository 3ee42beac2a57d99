#!/bin/sh
# An undecodable byte stops the verification.
# expect: cfi-undecided in victim
cat > v.S <<'EOF'
	.text
	.globl victim
	.type victim,%function
victim:
	.cfi_startproc
#if BAD
	.byte 0x06
#endif
	sub $8,%rsp
	.cfi_def_cfa_offset 16
	call *%rdi
	add $8,%rsp
	.cfi_def_cfa rsp,8
	ret
	.cfi_endproc
	.size victim,.-victim
	.section .note.GNU-stack,"",%progbits
EOF
gcc -g -shared -DBAD="$BAD" v.S -o out
