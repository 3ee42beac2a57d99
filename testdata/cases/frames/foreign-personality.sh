#!/bin/sh
# The same bytes are an invalid LSDA for the C personality routine, but opaque data for an unknown one.
# expect: lsda-invalid in victim
[ "$BAD" = 0 ] && routine=own_personality || routine=__gcc_personality_v0
gcc -g -no-pie -DPAD=0x1000 -DPERSONALITY="$routine" "$TESTDATA/frames/main.c" "$TESTDATA/frames/catcher.S" -o out
