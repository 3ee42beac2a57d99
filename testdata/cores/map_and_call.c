/* usage: map_and_call FILE OFFSET ENTRY. Maps FILE's pages at 0 and OFFSET; calls OFFSET + ENTRY. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>

int main(int argc, char **argv)
{
    (void)argc;
    const int file = open(argv[1], O_RDONLY);
    char *start = mmap(NULL, 8192, PROT_READ, MAP_PRIVATE, file, 0);
    char *code = mmap(start + 4096, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, file,
                      strtol(argv[2], NULL, 0));
    return ((int (*)(long))(code + strtol(argv[3], NULL, 0)))(8) + 1;
}
