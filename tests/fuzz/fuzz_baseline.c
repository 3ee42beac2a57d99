/* Fuzzes the baseline parser with arbitrary bytes. */
#include "check_bytes.h"
#include "gate/baseline.h"

#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const int descriptor = memfd_create("baseline", 0);
    if (descriptor < 0 || write(descriptor, data, size) != (ssize_t)size)
        abort();
    AUTO_FREE char *path = mem_printf("/proc/self/fd/%d", descriptor);
    Baseline *baseline = baseline_read(path);
    if (baseline) {
        Report empty = {.baseline = path};
        baseline_report_missing_files(baseline, &empty);
        baseline_count_resolved(baseline, &empty);
        report_deinit(&empty);
        baseline_free(baseline);
    }
    close(descriptor);
    return 0;
}
