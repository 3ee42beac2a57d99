#!/bin/sh
# A local subroutine inside the FDE moves rsp without CFI.
# expect: cfi-wrong-at-call in victim
cat > victim.S <<'EOF'
.text
.globl victim
.type victim,@function
victim: .cfi_startproc
push %rbx; .cfi_adjust_cfa_offset 8; .cfi_offset rbx,-16
call 1f
pop %rbx; .cfi_adjust_cfa_offset -8; .cfi_restore rbx
ret
1: sub $8,%rsp; .cfi_adjust_cfa_offset 8-8*BAD
call check_backtrace
add $8,%rsp; .cfi_adjust_cfa_offset 8*BAD-8
ret
.cfi_endproc
.size victim,.-victim
.section .note.GNU-stack,"",@progbits
EOF
gcc -g -O2 -DBAD="$BAD" -c victim.S
gcc -g -O1 -rdynamic -Wl,--build-id "$TESTDATA/cases/proof/check_backtrace.c" victim.o -o out
