#include "flow/region.h"

#include "base/sort.h"

const Function *region_find_function(const Region *region, uint64_t address)
{
    const size_t after =
        find_upper_bound(region->functions, region->function_count, sizeof(Function),
                         offsetof(Function, code.start), address);
    return &region->functions[after ? after - 1 : 0];
}
