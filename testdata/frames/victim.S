/* A function in assembly. Each macro spoils its unwind information in one way. */
#ifdef NO_CFI
#define CFI(...)
#else
#define CFI(...) __VA_ARGS__
#endif

	.text
#ifdef EMPTY_FDE
	.cfi_startproc
	.cfi_endproc
#endif
	.globl victim
	.type victim, @function
victim:
	CFI(.cfi_startproc)
#ifdef UNKNOWN_INSTRUCTION
	.cfi_escape 0x3f
#endif
	sub $8, %rsp
	CFI(.cfi_def_cfa_offset 16)
	call boom
#ifdef ENDS_EARLY
	.cfi_endproc
	add $8, %rsp
	ret
#else
	add $8, %rsp
	CFI(.cfi_def_cfa_offset 8)
	ret
	CFI(.cfi_endproc)
#endif
	.size victim, . - victim
	.section .note.GNU-stack, "", @progbits
