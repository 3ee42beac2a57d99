#!/bin/sh
# A fiber entry switches to a fresh stack and does not mark the return address undefined.
# expect: cfi-unknown-base in victim
cat > v.S <<'EOF'
	.text
	.globl victim
	.type victim,@function
victim:
	.cfi_startproc
	mov %rdi,%rsp
#if !BAD
	.cfi_undefined %rip
#endif
	call boom
	ud2
	.cfi_endproc
	.size victim,.-victim
	.section .note.GNU-stack,"",@progbits
EOF
echo 'void victim(void); void boom(void) {} int main(void) { victim(); }' > main.c
gcc -g -DBAD="$BAD" main.c v.S -o out
