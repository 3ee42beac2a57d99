/* The caller and the callee of a case's `victim`. Run the program to see whether libgcc unwinds it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <string.h>
#include <unistd.h>
void victim(long);
__attribute__((noinline)) void do_nothing(void) { __asm__ volatile(""); }
/* Exits with status 0 if backtrace() yields both outer and main, otherwise with status 9. */
__attribute__((noinline)) void check_backtrace(void) {
  void *frames[32]; Dl_info info; int frame_count = backtrace(frames, 32), match_count = 0;
  for (int index = 0; index < frame_count; index++)
    if (dladdr(frames[index], &info) && info.dli_sname)
      match_count += !strcmp(info.dli_sname, "outer") || !strcmp(info.dli_sname, "main");
  _exit(match_count == 2 ? 0 : 9);
}
/* The variable-length array makes rbp the CFA register. */
__attribute__((noinline)) void outer(int argc) { volatile char buffer[argc * 16]; buffer[0] = 1; victim(argc); do_nothing(); }
int main(int argc, char **argv) { outer(argc); do_nothing(); return 0; }
