#!/bin/sh
# .debug_frame still describes an older layout of victim; .eh_frame is correct.
# expect: cfi-wrong-at-call in victim
# expect: frame-conflict in victim
cat > v.S <<'EOF'
	.text
	.globl victim
	.type victim,@function
victim:
	.cfi_startproc
	sub $40,%rsp
.La:	.cfi_def_cfa_offset 48
	movq $0,8(%rsp)
	call boom
	add $40,%rsp
.Lb:	.cfi_def_cfa_offset 8
	ret
.Lend:
	.cfi_endproc
	.size victim,.-victim
	.section .debug_frame,"",@progbits
.Lcie:	.long 2f-1f
1:	.long -1
	.byte 1, 0, 1, 0x78, 16, 0x0c,7,8, 0x90,1
	.balign 8, 0
2:	.long 4f-3f
3:	.long .Lcie
	.quad victim, .Lend-victim
	.byte 2, .La-victim, 0x0e, 48-32*BAD, 2, .Lb-.La, 0x0e, 8
	.balign 8, 0
4:
	.section .note.GNU-stack,"",@progbits
EOF
echo 'void victim(void); void boom(void) {} int main(void) { victim(); }' > main.c
gcc -g -DBAD="$BAD" main.c v.S -o out
