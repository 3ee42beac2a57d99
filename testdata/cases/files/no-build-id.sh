#!/bin/sh
# Without a build id, no symbol server can find the debug file.
# expect: build-id-missing
[ "$BAD" = 0 ] && style=sha1 || style=none
gcc -g "$TESTDATA/inputs/main.c" "$TESTDATA/inputs/victim.c" -Wl,--build-id="$style" -o out
