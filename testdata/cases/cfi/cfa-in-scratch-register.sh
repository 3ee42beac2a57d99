#!/bin/sh
# At a call the CFA is relative to r11, which the callee may overwrite.
# expect: cfi-wrong-at-call in victim
cat > v.S <<'EOF'
	.text
	.globl victim
	.type victim,%function
victim:
	.cfi_startproc
	lea 8(%rsp),%r11
	.cfi_def_cfa r11,0
	sub $8,%rsp
#if !BAD
	.cfi_def_cfa rsp,16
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
