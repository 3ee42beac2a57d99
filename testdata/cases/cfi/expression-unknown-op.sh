#!/bin/sh
# The CFA expression has the undefined operation 0x07.
# expect: frame-malformed in victim
cat > v.S <<'EOF'
	.text
	.globl victim
	.type victim,%function
victim:
	.cfi_startproc
	sub $8,%rsp
#if BAD
	.cfi_escape 0x0f,2,0x07,0x10
#else
	.cfi_escape 0x0f,2,0x77,0x10
#endif
	call *%rdi
	add $8,%rsp
	.cfi_def_cfa rsp,8
	ret
	.cfi_endproc
	.size victim,.-victim
	.section .note.GNU-stack,"",%progbits
EOF
gcc -g -shared -DBAD="$BAD" v.S -o out
