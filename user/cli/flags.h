/* Every flag, and what it does to the options. A new one also goes into docs/tracer.1 and the
 * completions in user/packaging/. */
#pragma once

#include "cli/options.h"

enum flag_use {
    PLAIN = 1 << ACTION_RECORD,
    WRITING = PLAIN | 1 << ACTION_TOP,
    SERVE = 1 << ACTION_SERVE,
    RECORDING = WRITING | SERVE,
    DOCTOR = 1 << ACTION_DOCTOR,
    REPORT = 1 << ACTION_REPORT,
    EVERY_COMMAND = RECORDING | DOCTOR | REPORT,
};

struct flag {
    const char *name;
    const char *value; /* its name in the help; null if it takes none */
    bool (*parse)(struct options *options, const char *value);
    const char *help;
    char letter;
    bool is_list; /* `parse` gets each of the items between commas */
    enum flag_use uses;
};

extern const struct flag flags[];
extern const size_t flag_count;

bool flag_needs_heap(const struct flag *flag);
