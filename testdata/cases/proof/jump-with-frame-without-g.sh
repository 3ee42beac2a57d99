#!/bin/sh
# victim jumps to another function with 16 bytes still on the stack. Its object has no debug info.
# expect: cfi-wrong-at-call in other
cat > victim.S <<'EOF'
.text
.globl victim
.type victim,@function
victim: .cfi_startproc
push %rbx; .cfi_adjust_cfa_offset 8; .cfi_offset rbx,-16
push %rax; .cfi_adjust_cfa_offset 8
jmp other
.cfi_endproc
.size victim,.-victim
.type other,@function
other: .cfi_startproc
#if !BAD
.cfi_def_cfa_offset 24; .cfi_offset rbx,-16
#endif
push %rax; .cfi_adjust_cfa_offset 8
call check_backtrace
ud2
.cfi_endproc
.size other,.-other
.section .note.GNU-stack,"",@progbits
EOF
gcc -g0 -O2 -DBAD="$BAD" -c victim.S
gcc -g -O1 -rdynamic -Wl,--build-id "$TESTDATA/cases/proof/check_backtrace.c" victim.o -o out
