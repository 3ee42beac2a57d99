/*
 * The parts of Linux's tools/perf/Documentation/perf.data-file-format.txt that are not in
 * <linux/perf_event.h>, or only in its recent versions.
 */
#pragma once

#include "base/cursor.h"

#include <linux/perf_event.h>

enum {
    RECORD_CALLCHAIN_DEFERRED = 22,
    RECORD_USER_TYPE_START = 64, /* perf, not the kernel, writes these; they have no sample_id */
    RECORD_HEADER_ATTR = 64,
    RECORD_HEADER_TRACING_DATA = 66,
    RECORD_HEADER_BUILD_ID = 67,
    RECORD_FINISHED_ROUND = 68,
    RECORD_AUXTRACE = 71,
    RECORD_HEADER_FEATURE = 80,
    RECORD_COMPRESSED = 81,
    RECORD_COMPRESSED2 = 83,
};

enum {
    FEATURE_BUILD_ID = 2,
    FEATURE_OSRELEASE = 4,
    FEATURE_ARCH = 6,
    FEATURE_DIR_FORMAT = 24,
    FEATURE_BIT_COUNT = 256,
};

constexpr uint64_t CONTEXT_USER_DEFERRED = (uint64_t)-640;
constexpr uint64_t BRANCH_SAMPLE_COUNTERS = 1 << 19;
constexpr uint64_t READ_FORMAT_LOST = 1 << 4;
constexpr uint16_t MISC_BUILD_ID_SIZE = 1 << 15;
constexpr size_t RECORD_HEADER_SIZE = sizeof(struct perf_event_header);

typedef struct {
    uint8_t bytes[20];
    uint8_t size; /* 0 if it is unknown */
} PerfBuildId;

typedef struct {
    uint32_t type;
    uint16_t misc;
    Bytes body;      /* what follows its perf_event_header */
    uint64_t offset; /* in the file; of the enclosing record if it was compressed */
} PerfRecord;
