/* .debug_names has many entries for one long name, as for a function that is inlined many times. */
#include "long-name.inc"
	name_index 1, COUNT, .Ltype
