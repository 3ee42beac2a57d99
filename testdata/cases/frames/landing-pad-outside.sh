#!/bin/sh
# A landing pad lies far outside its function.
# expect: lsda-invalid in victim
gcc -g -DPAD="$BAD * 0x1000" -DPERSONALITY=__gcc_personality_v0 \
    "$TESTDATA/frames/main.c" "$TESTDATA/frames/catcher.S" -o out
