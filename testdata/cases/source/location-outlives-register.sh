# A parameter's location stays a caller-saved register for the whole function, across a write to it and a call.
# expect: location-clobbered in victim
cat > main.c <<'EOF'
void victim(long);
__attribute__((noinline)) void boom(long code) { __builtin_trap(); }
__attribute__((noinline)) void outer(void) { victim(1); __asm__ volatile(""); }
int main(void) { outer(); return 0; }
EOF
cat > v.c <<'EOF'
void boom(long);
void victim(long n)
{
  boom(n + 776);
  __asm__ volatile("");
}
EOF
gcc -g -gdwarf-4 -gno-variable-location-views -O1 -dA -S v.c -o good.s
# Replace the list by one entry: rdi from the first byte to the last.
awk '/^\.LLST0:/ { print; print "\t.quad 0, .Letext0-.Ltext0\n\t.value 1\n\t.byte 0x55\n\t.quad 0, 0"; skip = 1; next }
     skip && /\.section/ { skip = 0 } !skip' good.s > bad.s
gcc -g -O1 -c main.c
if [ "$BAD" = 1 ]; then twin=bad; else twin=good; fi
gcc main.o $twin.s -o out
