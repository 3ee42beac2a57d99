# prologue_end precedes the store that puts a parameter into the slot which its location names.
# expect: line-prologue-early in victim
# needs: clang-22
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
clang-22 -g -gdwarf-aranges -O0 -S v.c -o good.s
awk '/prologue_end/ { sub(/prologue_end/, "") } /movq.*%rdi, -8\(%rbp\)/ { print "\t.loc 0 4 7 prologue_end" } { print }' good.s > bad.s
gcc -g -O1 -c main.c
if [ "$BAD" = 1 ]; then twin=bad; else twin=good; fi
clang-22 -c $twin.s
gcc main.o $twin.o -o out
