/* The hash table of .debug_names has one long name COUNT times. */
#include "long-name.inc"
	.set hash, 5381
	.rept 50 * COUNT
	.set hash, (hash * 33 + 'n') & 0xffffffff
	.endr
	name_index COUNT, 1, .Ltype, 1
