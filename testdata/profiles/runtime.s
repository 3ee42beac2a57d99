# Run-time routines whose frames are special, each with a copy under an ordinary name or shape.
        .macro  function name
        .type   \name, @function
\name:
        .endm
        .macro  end name
        .size   \name, . - \name
        .endm
        .macro  leaf name
        function \name
        .cfi_startproc
        nop
in_\name:
        ret
        .cfi_endproc
        end     \name
        .endm
        .macro  short_fde name, instruction
        function \name
        .cfi_startproc
        mov     $435, %eax
        .cfi_endproc
        \instruction
in_\name:
        ret
        end     \name
        .endm

        .text
        .globl  _start
        function _start
        .cfi_startproc
        .cfi_undefined %rip
        call    handler
after_call:
        hlt
        .cfi_endproc
        end     _start

        leaf    handler
        leaf    swapcontext
        leaf    _Unwind_Resume
        leaf    __start_context
        short_fde clone3, syscall
        short_fde clone_list, cpuid
        short_fde raw_call, syscall

        .irp    name, event_loop, start_thread
        function \name
        .cfi_startproc
in_\name:
        inc     %eax
        jmp     in_\name
        .cfi_endproc
        end     \name
        .endr

        function __restore_rt
        mov     $15, %rax
        syscall
        end     __restore_rt
in_sigreturn:
        nopl    0(%rax)
        .section .note.GNU-stack, "", @progbits
