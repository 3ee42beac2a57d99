# The fbreg offset of a parameter is off by the frame's reserved top, and names the slot of the return address.
# expect: location-wrong-slot in victim
cat > main.c <<'EOF'
void victim(long);
__attribute__((noinline)) void boom(void) { __builtin_trap(); }
__attribute__((noinline)) void outer(void) { victim(1); __asm__ volatile(""); }
int main(void) { outer(); return 0; }
EOF
cat > v.c <<'EOF'
void boom(void);
void victim(long n)
{
  if (n)
    boom();
}
EOF
gcc -g -O0 -dA -S v.c -o good.s
sed '/DW_OP_fbreg/{n;s/-24/-8/;}' good.s > bad.s
if cmp -s good.s bad.s; then exit 1; fi
gcc -g -O1 -c main.c
if [ "$BAD" = 1 ]; then twin=bad; else twin=good; fi
gcc main.o $twin.s -o out
