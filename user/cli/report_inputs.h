/* Reads the files of a report, and adds them up as far as their values mean the same. */
#pragma once

#include "cli/options.h"
#include "profile/combine.h"

/* Logs a failure. */
bool report_inputs_combine(struct combination *sum, const struct report_options *report);

const char *report_input_name(const char *path);
