/* The layout of PERF_RECORD_SAMPLE and of struct sample_id: see <linux/perf_event.h>. */
#pragma once

#include "perf_header.h"
#include "profile/reader.h"

/* Which thread a record belongs to, and its time. Absent fields are 0. */
typedef struct {
    uint32_t pid, tid;
    uint64_t time;
} RecordOrigin;

RecordOrigin record_get_origin(const PerfEvent *event, const PerfRecord *record, bool big_endian);

/* The parts of a sample whose meaning depends on its process. */
typedef struct {
    uint64_t register_abi; /* PERF_SAMPLE_REGS_ABI_* */
    Bytes registers;
    VEC(uint64_t) callchain; /* the storage of ProfileSample.callchain */
    bool is_deferred;        /* a RECORD_CALLCHAIN_DEFERRED with this cookie has the callchain */
    uint64_t cookie;
} SampleDetails;

/* These take a PERF_RECORD_SAMPLE and a RECORD_CALLCHAIN_DEFERRED, and return false if it is
 * malformed. `sample->big_endian` must be set. */
bool sample_parse(ProfileSample *sample, SampleDetails *details, const PerfEvent *event,
                  const PerfRecord *record);
bool sample_parse_deferred_callchain(ProfileSample *sample, SampleDetails *details,
                                     const PerfEvent *event, const PerfRecord *record);

/* `sample->arch` must be set. */
void sample_decode_registers(ProfileSample *sample, const SampleDetails *details,
                             const PerfEvent *event);
