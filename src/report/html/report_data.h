/* Everything that the page shows but the address maps. page/report.js declares the format. */
#pragma once

#include "gate/gate.h"
#include "report/text.h"

/* Returns a compressed payload, which the caller frees. */
[[nodiscard]] ByteBuffer encode_report_data(const Report *report, TextStyle style,
                                            ExitStatus status);
