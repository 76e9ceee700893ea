#include "event/vmem/ledger.h"

void ledger_init(struct ledger *ledger)
{
    static const char *const names[CATEGORY_FIRST_NAMED] = {
        "heap", "anonymous", "thread stack", "file", "JIT code", "shared", "kernel"};

    *ledger = (struct ledger){.categories = TABLE_OF(struct category_total),
                              .accounts = TABLE_OF(struct gauge[GAUGE_COUNT])};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        ledger_category(ledger, names[i]);
}

void ledger_free(struct ledger *ledger)
{
    table_free(&ledger->categories);
    table_free(&ledger->accounts);
}

u32 ledger_category(struct ledger *ledger, const char *name)
{
    if (table_count(&ledger->categories) < MAX_CATEGORIES ||
        table_find(&ledger->categories, name, strlen(name)) != TABLE_NONE)
        return table_intern(&ledger->categories, name, strlen(name), NULL);
    ledger->names_without_room++;
    return CATEGORY_ANONYMOUS;
}

u64 ledger_at_peak(const struct ledger *ledger, enum series series, const struct gauge *gauge)
{
    return gauge->changed_after_peak == ledger->peak_count[series] ? gauge->at_peak : gauge->now;
}

/* A new peak copies nothing: a gauge saves its value when it first changes after one. */
void ledger_charge(struct ledger *ledger, enum series series, struct account_key key, s64 bytes)
{
    struct gauge *gauges = table_put(&ledger->accounts, &key, sizeof(key), NULL);
    struct category_total *category = table_value(&ledger->categories, key.category);

    gauges[series] =
        (struct gauge){gauges[series].now + bytes, ledger_at_peak(ledger, series, &gauges[series]),
                       ledger->peak_count[series]};
    category->now[series] += bytes;
    ledger->total.now[series] += bytes;
}

void ledger_move(struct ledger *ledger, enum series series, struct account_key from, u32 category,
                 u64 bytes)
{
    struct account_key to = {from.trace, category};

    ledger_charge(ledger, series, from, -(s64)bytes);
    ledger_charge(ledger, series, to, (s64)bytes);

    struct gauge *old = (struct gauge *)table_get(&ledger->accounts, &from, sizeof(from)) + series;
    struct gauge *new = (struct gauge *)table_get(&ledger->accounts, &to, sizeof(to)) + series;
    struct category_total *left = table_value(&ledger->categories, from.category);
    u64 at_peak = MIN(bytes, old->at_peak);

    old->at_peak -= at_peak;
    new->at_peak += at_peak;
    left->peak[series] =
        MAX(left->now[series], left->peak[series] - MIN(bytes, left->peak[series]));
}

void ledger_settle(struct ledger *ledger)
{
    for (int series = 0; series < GAUGE_COUNT; series++) {
        if (ledger->total.now[series] > ledger->total.peak[series]) {
            ledger->total.peak[series] = ledger->total.now[series];
            ledger->peak_count[series]++;
        }
        table_for_each (struct category_total, category, &ledger->categories)
            category->peak[series] = MAX(category->peak[series], category->now[series]);
    }
}
