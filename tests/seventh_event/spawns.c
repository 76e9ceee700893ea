/* The event spawns: the stacks at which the target starts threads and processes. It is no part of
 * the product. A test adds it to a copy of the tree, to show that an event needs nothing else. */
#include "spawns.h"

#include "base/log.h"
#include "event/event.h"

static bool add_count(void *self, const void *key, const void *value)
{
    struct event *event = self;
    const struct spawn_count *spawned = value;
    const struct thread *thread = threads_get(&event_model(event)->threads, &spawned->thread, NULL);

    *event_sums(event, engine_keyed_trace(event->shared->engine, *(const u64 *)key, thread)) +=
        spawned->count;
    return false;
}

static void read_spawns(void *self)
{
    table_free(&((struct event *)self)->sums);
    kernel_each_entry(event_model(self)->kernel, "spawn_counts", add_count, self);
}

static void print_totals(const void *self)
{
    u64 total = 0;

    table_for_each (const u64, count, &((const struct event *)self)->sums)
        total += *count;
    log_info("spawns: %lu in all", total);
}

const struct event_ops spawns_event = {
    .name = "spawns",
    .size = sizeof(struct event),
    .types = {{"spawns", "count"}},
    .tracepoints = (const char *const[]){"on_spawn", NULL},
    .cost.source = COST_LIFECYCLE,
    .read = read_spawns,
    .print_totals = print_totals,
};
