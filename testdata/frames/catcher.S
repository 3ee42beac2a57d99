/* A function with an exception table. PAD and PERSONALITY vary. */
	.text
	.globl victim
	.type victim, @function
victim:
	.cfi_startproc
	.cfi_personality 0x9b, .Lslot
	.cfi_lsda 0x1b, .Ltable
	push %rax
	.cfi_def_cfa_offset 16
.Ltry:	call boom
.Lpad:	pop %rax
	.cfi_def_cfa_offset 8
	ret
	.cfi_endproc
	.size victim, . - victim

	.type own_personality, @function
own_personality:
	.cfi_startproc
	ret
	.cfi_endproc
	.size own_personality, . - own_personality

	.data
	.balign 8
.Lslot:	.quad PERSONALITY

	.section .gcc_except_table, "a", @progbits
.Ltable:
	.byte 0xff, 0xff, 1
	.uleb128 2f - 1f
1:	.uleb128 .Ltry - victim, .Lpad - .Ltry, .Lpad - victim + PAD, 0
2:
	.section .note.GNU-stack, "", @progbits
