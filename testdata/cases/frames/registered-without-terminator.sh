#!/bin/sh
# Without crtend.o, .eh_frame has no final zero. That matters only if it is registered.
# expect: frame-unterminated
cat > start.c <<EOF
void __register_frame_info(const void *, void *);
void _start(void)
{
    if ($BAD)
        __register_frame_info(0, 0);
}
EOF
gcc -g -nostartfiles -shared-libgcc start.c -o out
