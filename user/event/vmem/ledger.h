/* Reserved and committed bytes by trace and by category: now, and when the total was highest. */
#pragma once

#include "base/table.h"
#include "profile/timeline.h"

#define MAX_CATEGORIES 256

/* The gauges, reserved and committed, are the first two series of a timeline. */
#define GAUGE_COUNT SERIES_RESIDENT

/* Those that a runtime names follow. */
enum category {
    CATEGORY_HEAP,
    CATEGORY_ANONYMOUS,
    CATEGORY_STACK,
    CATEGORY_FILE,
    CATEGORY_JIT,
    CATEGORY_SHARED,
    CATEGORY_KERNEL,
    CATEGORY_FIRST_NAMED,
};

struct category_total {
    u64 now[GAUGE_COUNT];
    u64 peak[GAUGE_COUNT]; /* its own */
    u64 resident;
};

struct account_key {
    u32 trace;
    u32 category;
};

struct gauge {
    u64 now;
    u64 at_peak; /* stale unless it has changed since that peak */
    u64 changed_after_peak;
};

struct ledger {
    struct table categories; /* by name */
    struct table accounts;   /* a struct gauge for each series */
    struct category_total total;
    u64 peak_count[GAUGE_COUNT];
    u64 names_without_room;
};

void ledger_init(struct ledger *ledger);
void ledger_free(struct ledger *ledger);

u32 ledger_category(struct ledger *ledger, const char *name);
void ledger_charge(struct ledger *ledger, enum series series, struct account_key key, s64 bytes);

/* For bytes whose category is learned late. They count as having been there at the peaks too. */
void ledger_move(struct ledger *ledger, enum series series, struct account_key from, u32 category,
                 u64 bytes);

/* After all the charges of one change, so that what lies between them makes no peak. */
void ledger_settle(struct ledger *ledger);

u64 ledger_at_peak(const struct ledger *ledger, enum series series, const struct gauge *gauge);
