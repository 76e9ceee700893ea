/* One address space, with who reserved and who committed each part: a model of what the kernel's
 * mapping calls do. Every change goes to the ledger. */
#pragma once

#include "base/ranges.h"
#include "event/vmem/ledger.h"
#include "target/memory_use.h"

struct regions {
    struct ledger *ledger;
    struct ranges map;
    u64 program_break; /* 0 until the heap is known */
    u64 total_bytes;
    u64 committed_bytes;
    u64 data_bytes; /* private and writable, but for stacks that grow, as the kernel counts */
};

void regions_init(struct regions *regions, struct ledger *ledger);

/* Also takes them out of the ledger, and leaves it empty and usable. */
void regions_clear(struct regions *regions);

/* Charges what the call adds to `trace`. Returns false if its effect cannot be told. */
bool regions_apply(struct regions *regions, const struct mapping_record *call, u32 trace);

void regions_copy(struct regions *regions, const struct regions *original, u32 trace);

/* Makes them equal to the areas. What was known keeps its traces, and the rest is `trace`'s. */
void regions_reconcile(struct regions *regions, const struct areas *areas, u32 trace);

/* Gives a category to what is mapped there, unless it has been named before. */
void regions_name(struct regions *regions, u64 start, u64 end, const char *name);

void regions_total(const struct regions *regions, u64 bytes[MAX_CATEGORIES][GAUGE_COUNT]);

/* Adds to `resident`, by category. An area that spans several is shared out by size. */
void regions_share_resident(const struct regions *regions, const struct areas *areas,
                            u64 resident[MAX_CATEGORIES]);
