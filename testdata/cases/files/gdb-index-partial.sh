#!/bin/sh
# Only one of two units has -ggnu-pubnames, so the .gdb_index of lld has no name of the other.
# expect: index-mismatch in work
# needs: ld.lld
echo 'int work(int); int main(int argc, char **argv) { return work(argc); }' > main.c
echo 'int work(int a) { return a + 1; }' > work.c
[ "$BAD" = 1 ] && names=-gno-pubnames || names=-ggnu-pubnames
gcc -g -O1 -ggnu-pubnames -c main.c
gcc -g -O1 "$names" -c work.c
gcc -fuse-ld=lld -Wl,--gdb-index,--build-id main.o work.o -o out
