#include "event/tallies.h"

#include "kernel/sweep.h"
#include "model/idle.h"

struct account {
    u64 seen[TALLY_COUNT];     /* in this reading, so far */
    u64 reported[TALLY_COUNT]; /* less what has been removed from the kernel since */
    u64 deferred_in;           /* the number of the reading that first lacked its stack, or 0 */
    u8 idle_sweeps;
};

/* Null if the stack is still on its way in the ring buffer; the next period then has it all. */
static struct account *open_account(struct tallies *tallies, u64 key, u64 stack)
{
    struct account *account = table_put(&tallies->accounts, &key, sizeof(key), NULL);
    bool has_stack = !stack || engine_find_trace(tallies->engine, stack) != TABLE_NONE;

    account->idle_sweeps = 0;
    account->deferred_in = has_stack ? 0 : account->deferred_in ?: tallies->reading;
    return account->deferred_in == tallies->reading && !tallies->is_last_reading ? NULL : account;
}

/* Notes an amount that was read, and returns the part of it that is new. */
static u64 new_part(struct account *account, enum tally_value value, u64 amount)
{
    u64 had = MAX(account->seen[value], account->reported[value]);

    account->seen[value] += amount;
    return MAX(account->seen[value], had) - had;
}

void tallies_add(struct tallies *tallies, u64 key, const struct tally *tally)
{
    bool is_of_counter = tally->values[TALLY_COUNTED];
    u64 stack = is_of_counter                         ? tally->counted_stack
                : key == tally_key(&tally->thread, 0) ? 0
                                                      : key;
    struct account *account = tallies->has_periods ? open_account(tallies, key, stack) : NULL;

    if ((tallies->has_periods && (!account || !tally->thread.image)) ||
        (is_of_counter && tally->counted_slot != tallies->counted_slot))
        return;

    u32 trace =
        engine_keyed_trace(tallies->engine, stack,
                           threads_get(&tallies->engine->model->threads, &tally->thread, NULL));
    u64 *values = table_put(&tallies->by_trace, &trace, sizeof(trace), NULL);

    for (int i = 0; i < TALLY_COUNT; i++) {
        if (i == TALLY_INUSE_OBJECTS || i == TALLY_INUSE_BYTES)
            values[i] += MAX((s64)tally->values[i], 0);
        else
            values[i] += account ? new_part(account, i, tally->values[i]) : tally->values[i];
    }
}

static bool add_from_kernel(void *context, const void *entry, const void *tally)
{
    struct tallies *tallies = context;
    u64 key = *(const u64 *)entry;

    tallies_add(tallies, tallies->has_periods ? key_without_bank(key) : key, tally);
    return false;
}

void tallies_read(struct tallies *tallies, u8 counted_slot)
{
    tallies->counted_slot = counted_slot;
    tallies->reading++;
    table_free(&tallies->by_trace);
    table_for_each (struct account, account, &tallies->accounts)
        memset(account->seen, 0, sizeof(account->seen));
    kernel_each_entry(tallies->engine->model->kernel, "tallies", add_from_kernel, tallies);
}

void tallies_copy(const struct tallies *tallies, enum tally_value first, size_t count,
                  struct table *sums)
{
    table_free(sums);
    for (EACH_ID(id, &tallies->by_trace))
        memcpy(table_put(sums, table_key(&tallies->by_trace, id, NULL), sizeof(u32), NULL),
               (const u64 *)table_value(&tallies->by_trace, id) + first, count * sizeof(u64));
}

/* A reading can be too low for a moment: a wait that ends during it is neither open nor tallied. */
void tallies_end_period(struct tallies *tallies)
{
    table_free(&tallies->by_trace);
    table_for_each (struct account, account, &tallies->accounts) {
        for (int value = 0; value < TALLY_COUNT; value++)
            account->reported[value] = MAX(account->reported[value], account->seen[value]);
    }
}

/* A tally can leave the kernel once it has been reported and cannot change. Frees reach one in
 * either bank. */
static bool remove_if_done(void *context, const void *entry, const void *value)
{
    struct tallies *tallies = context;
    struct model *model = tallies->engine->model;
    const struct tally *tally = value;
    u64 key = *(const u64 *)entry;
    struct account *account =
        table_get(&tallies->accounts, &(u64){key_without_bank(key)}, sizeof(key));
    bool has_blocks = (tally->values[TALLY_INUSE_OBJECTS] || tally->values[TALLY_INUSE_BYTES]) &&
                      !processes_has_ended(&model->processes, tally->thread.image);

    if (kernel_bank_is_active(model->kernel, key) || has_blocks || !account ||
        account->deferred_in == tallies->reading)
        return false;
    for (int i = 0; i < TALLY_COUNT; i++)
        account->reported[i] -= MIN(account->reported[i], tally->values[i]);
    return true;
}

static bool keep_account(void *context, const void *key, void *value)
{
    (void)context, (void)key;
    return stays_while_idle(&((struct account *)value)->idle_sweeps);
}

static void remove_done(void *self, struct sweep *sweep)
{
    struct tallies *tallies = self;

    (void)sweep;
    kernel_each_entry(tallies->engine->model->kernel, "tallies", remove_if_done, tallies);
    table_sweep(&tallies->accounts, keep_account, NULL);
}

static void finish(void *tallies)
{
    ((struct tallies *)tallies)->is_last_reading = true;
}

void tallies_init(struct tallies *tallies, struct engine *engine)
{
    static const struct subscriber_ops subscription = {.finish = finish,
                                                       .mark_in_use = remove_done};

    *tallies = (struct tallies){engine, TABLE_OF(u64[TALLY_COUNT]), TABLE_OF(struct account),
                                .has_periods = kernel_options(engine->model->kernel)->has_periods};
    subscribe(&engine->model->subscribers, &subscription, tallies);
}

void tallies_free(struct tallies *tallies)
{
    table_free(&tallies->by_trace);
    table_free(&tallies->accounts);
}
