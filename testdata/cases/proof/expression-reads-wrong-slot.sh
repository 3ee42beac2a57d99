#!/bin/sh
# The CFA expression reads rsp+8, which holds 0; the stack pointer is saved at rsp+16.
# expect: cfi-wrong-at-call in victim
cat > victim.S <<'EOF'
.text
.globl victim
.type victim,@function
victim: .cfi_startproc
mov %rsp,%rax; .cfi_def_cfa_register rax
sub $64,%rsp
and $-32,%rsp
movq $0,8(%rsp)
mov %rax,16(%rsp)
.cfi_escape 0x0f,5,0x77,16-8*BAD,6,0x23,8
call check_backtrace
mov 16(%rsp),%rsp; .cfi_def_cfa rsp,8
ret
.cfi_endproc
.size victim,.-victim
.section .note.GNU-stack,"",@progbits
EOF
gcc -g -O2 -DBAD="$BAD" -c victim.S
gcc -g -O1 -rdynamic -Wl,--build-id "$TESTDATA/cases/proof/check_backtrace.c" victim.o -o out
