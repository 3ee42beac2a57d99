/* The entries for one long name alternate between two DIEs, each with its own copy of the name. */
#include "long-name.inc"
	name_index 1, COUNT, .Lcopy
