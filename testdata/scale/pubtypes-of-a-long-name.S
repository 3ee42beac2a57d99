/* .debug_pubtypes has COUNT entries for a type with a long name. */
#include "long-name.inc"
	pubtypes COUNT, (.Ltype - .Lunit)
