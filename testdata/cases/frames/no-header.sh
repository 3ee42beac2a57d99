#!/bin/sh
# A dynamic executable lacks PT_GNU_EH_FRAME. A static one registers its frames, and needs none.
# expect: frame-no-header
[ "$BAD" = 0 ] && flag=-static || flag=-pie
gcc -g "$flag" "$TESTDATA/frames/main.c" "$TESTDATA/frames/victim.S" -Wl,--no-eh-frame-hdr -o out
