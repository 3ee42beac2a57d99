#!/bin/sh
# As Free Pascal does, the unit is bounded by labels in empty sections. One function lies past its end.
# expect: cu-misses-function
# options: --ignore aranges-*,line-*,call-*
cat > v.S <<'EOF'
#define FUNCTION(name) .section .text.name,"ax"; .type name,@function; \
	name: .cfi_startproc; ret; .cfi_endproc; .size name,1
#define DIE(name) .byte 2; .asciz #name; .quad name, name+1
	.section .text.start,"ax"
start:
	FUNCTION(first)
#if !BAD
	FUNCTION(second)
#endif
	.section .text.end,"ax"
end:
#if BAD
	FUNCTION(second)
#endif
	.section .debug_abbrev
	.byte 1, 0x11, 1, 0x03, 0x08, 0x11, 0x01, 0x12, 0x01, 0, 0
	.byte 2, 0x2e, 0, 0x03, 0x08, 0x11, 0x01, 0x12, 0x01, 0, 0, 0
	.section .debug_info
	.long 2f-1f
1:	.short 3; .long .debug_abbrev; .byte 8
	.byte 1; .asciz "v.pas"; .quad start, end
	DIE(first)
	DIE(second)
	.byte 0
2:
EOF
gcc -c -DBAD="$BAD" v.S -o out
