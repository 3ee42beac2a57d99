/* Attributes the broken samples of the profiles to the findings of the other inputs. */
#pragma once

#include "gate/result.h"

/* Sets Finding.sample_count. A sample counts for at most one reported finding of each file. */
void report_attribute_samples(Report *report);
