# _start calls outer, which calls three leaves. Each sampled pc and return address has a label.
        .text
        .globl  _start
        .type   _start, @function
_start: .cfi_startproc
        .cfi_undefined %rip
        call    outer
after_outer:
        hlt
        .cfi_endproc
        .size   _start, . - _start

        .type   outer, @function
outer:  .cfi_startproc
        push    %rbp
        .cfi_def_cfa_offset 16
        .cfi_offset %rbp, -16
        mov     %rsp, %rbp
        call    healthy
after_healthy:
        call    undescribed
after_undescribed:
        call    misdescribed
after_misdescribed:
        pop     %rbp
        .cfi_def_cfa_offset 8
        ret
        .cfi_endproc
        .size   outer, . - outer

        .type   healthy, @function
healthy:
        .cfi_startproc
        push    %rbp
        .cfi_def_cfa_offset 16
        .cfi_offset %rbp, -16
        mov     %rsp, %rbp
in_healthy:
        inc     %eax
        pop     %rbp
        .cfi_def_cfa_offset 8
        ret
        .cfi_endproc
        .size   healthy, . - healthy

        .type   undescribed, @function
undescribed:
        push    %rbx
in_undescribed:
        inc     %eax
        pop     %rbx
        ret
        .size   undescribed, . - undescribed

        .type   misdescribed, @function
misdescribed:
        .cfi_startproc
        push    %rbx
in_misdescribed:
        inc     %eax
        pop     %rbx
        ret
        .cfi_endproc
        .size   misdescribed, . - misdescribed
        .section .note.GNU-stack, "", @progbits
