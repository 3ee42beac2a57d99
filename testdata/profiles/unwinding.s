# Frames that need more than their rows. Each sampled pc and return address has a label.
        .macro  function name
        .type   \name, @function
\name:
        .endm
        .macro  end name
        .size   \name, . - \name
        .endm

        .text
        .globl  _start
        function _start
        .cfi_startproc
        .cfi_undefined %rip
        call    framed
after_framed:
        call    large
after_large:
        call    aligned
after_aligned:
        call    spilling
after_spilling:
        call    clone
        call    locking
after_locking:
        hlt
        .cfi_endproc
        end     _start

# Its CFA depends on the rbp that its callee restores.
        function framed
        .cfi_startproc
        push    %rbp
        .cfi_def_cfa_offset 16
        .cfi_offset %rbp, -16
        mov     %rsp, %rbp
        .cfi_def_cfa_register %rbp
        sub     %rdi, %rsp
        call    leaf
after_leaf:
        leave
        .cfi_def_cfa %rsp, 8
        ret
        .cfi_endproc
        end     framed

        function leaf
        .cfi_startproc
        push    %rbp
        .cfi_def_cfa_offset 16
        .cfi_offset %rbp, -16
        xor     %ebp, %ebp
in_leaf:
        pop     %rbp
        .cfi_def_cfa_offset 8
after_pop:
        ret
        .cfi_endproc
        end     leaf

        function large
        sub     $512, %rsp
in_large:
        add     $512, %rsp
        ret
        end     large

        function bare_leaf
in_bare_leaf:
        xor     %eax, %eax
after_xor:
        ret
        end     bare_leaf

# Only rcx has its entry rsp.
        function aligned
        mov     %rsp, %rcx
        and     $-64, %rsp
        call    bare_leaf
in_aligned:
        mov     %rcx, %rsp
        ret
        end     aligned

# A stack slot has its entry rsp. So does rax, until the callee overwrites it.
        function spilling
        mov     %rsp, %rax
        sub     $64, %rsp
        and     $-64, %rsp
        mov     %rax, (%rsp)
        call    bare_leaf
in_spilling:
        mov     (%rsp), %rsp
        ret
        end     spilling

        function clone
        xor     %eax, %eax
        mov     $56, %al
        syscall
        test    %eax, %eax
        jne     1f
        xor     %ebp, %ebp
        pop     %rdi
        call    *%r9
in_clone:
        mov     $60, %eax
        syscall
        hlt
1:      ret
        end     clone

# It has a call between two system calls too, but returns.
        function locking
        push    %rbx
        mov     $202, %eax
        syscall
        test    %eax, %eax
        jne     1f
        call    *%r9
in_locking:
        mov     $202, %eax
        syscall
1:      pop     %rbx
        ret
        end     locking
        .section .note.GNU-stack, "", @progbits
