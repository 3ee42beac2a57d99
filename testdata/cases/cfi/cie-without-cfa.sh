#!/bin/sh
# The CIE defines no CFA, and neither does the FDE.
# expect: frame-malformed in victim
# needs: aarch64-linux-gnu-gcc
cat > v.S <<'EOF'
	.text
	.globl victim
	.type victim,%function
victim:
#if BAD
	.cfi_startproc simple
#else
	.cfi_startproc
#endif
	ret
	.cfi_endproc
	.size victim,.-victim
	.section .note.GNU-stack,"",%progbits
EOF
aarch64-linux-gnu-gcc -g -shared -DBAD="$BAD" v.S -o out
