/* The parts of `tracer report`, which merges, compares and converts files. */
#pragma once

#include "cli/options.h"
#include "profile/combine.h"

#include <stdio.h>

/* Reads the files, and adds them up as far as their values mean the same. Logs a failure. */
bool report_inputs_combine(struct combination *sum, const struct report_options *report,
                           const struct filter *filter);

/* Does --symbols and --debuginfod, if they were given. Logs a failure. */
bool report_symbols_apply(struct profile *profile, const struct options *options);

bool is_standard_stream(const char *path);
const char *report_input_name(const char *path);

/* The largest functions and labels, or what changed. */
void report_summary_print(FILE *out, const struct profile *profile);

/* False, with the reasons logged, if something grew by more than `percent` of the old total. */
bool report_passes_gate(const struct profile *profile, double percent);
