/* Fuzzes the parsers of perf maps and jitdump files, and checks the lookup against a linear search.
 */
#include "check_bytes.h"
#include "process/jit_map.h"

/* The magic, the version and the size of a jitdump header select that parser. */
#if IS_JITDUMP
#define PREFIX "DTiJ\1\0\0\0\50\0\0\0"
#else
#define PREFIX ""
#endif

constexpr size_t MAX_CHECKED_SYMBOLS = 64;

static const char *find_last_name(const JitSymbol *symbols, size_t count, uint64_t address)
{
    while (count-- > 0)
        if (range_contains(symbols[count].code, address))
            return symbols[count].name;
    return nullptr;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    VEC(uint8_t) contents = {};
    vec_reserve(&contents, sizeof PREFIX + size);
    memcpy(mempcpy(contents.items, PREFIX, sizeof PREFIX - 1), data, size);
    JitMap map = {};
    free(jit_map_parse(&map, (Bytes){contents.items, sizeof PREFIX - 1 + size}));
    vec_free(&contents);

    VEC(JitSymbol) symbols = {};
    vec_append(&symbols, &map.symbols);
    jit_map_finish(&map);
    for (size_t i = 0; i < symbols.count && i < MAX_CHECKED_SYMBOLS; i++) {
        const Range code = symbols.items[i].code;
        const uint64_t addresses[] = {code.start - 1, code.start, code.end - 1, code.end};
        for (size_t j = 0; j < COUNT_OF(addresses); j++)
            if (jit_map_find_name(&map, addresses[j]) !=
                find_last_name(symbols.items, symbols.count, addresses[j]))
                abort();
    }
    vec_free(&symbols);
    jit_map_deinit(&map);
    return 0;
}
