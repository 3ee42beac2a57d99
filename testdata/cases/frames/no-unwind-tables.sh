#!/bin/sh
# The compiler was told to leave out .eh_frame, so -g puts the FDEs into .debug_frame.
# expect: fde-debug-only in boom
[ "$BAD" = 0 ] && flag=-fasynchronous-unwind-tables || flag=-fno-asynchronous-unwind-tables
gcc -g "$flag" "$TESTDATA/frames/main.c" "$TESTDATA/frames/victim.S" -o out
