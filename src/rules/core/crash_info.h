#pragma once

#include "rules/core_report.h"

/* Fills `report->crash` and the signal of each trampoline frame. The PCs must be symbolized. */
void crash_info_collect(CoreReport *report, Target *target);
