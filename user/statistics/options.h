/* What the user has asked of the statistics. */
#pragma once

#include "base/array.h"
#include "types.h"

enum limit_action {
    ON_LIMIT_REPORT,
    ON_LIMIT_SNAPSHOT,
    ON_LIMIT_SIGNAL,
};

struct budget {
    const char *text; /* as it was given */
    char *name;
    char *metric;
    u64 limit;
};

struct statistics_options {
    const char *path;
    u64 interval_ns;
    bool prints_table;
    bool is_exact;
    bool is_shared;
    const char *instance;
    u64 heap_warn; /* these two are 0 if not given */
    u64 heap_limit;
    enum limit_action on_limit;
    bool has_on_limit;
    int signal;
    ARRAY(struct budget) budgets;
};
