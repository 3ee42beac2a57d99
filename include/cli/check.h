/* Checks the command-line paths and builds the report. */
#pragma once

#include "cli/check_file.h"

/*
 * Checks every input, applies the exceptions and the baseline, and overwrites `report`. The report
 * borrows from checker->options; free it with report_deinit.
 */
void check_paths(Checker *checker, Report *report);
