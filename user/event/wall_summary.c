#include "event/wall_summary.h"

#include "base/log.h"
#include "base/units.h"
#include "event/rankings.h"
#include "event/wall.h"

struct thread_times {
    u64 ns[WALL_STATE_COUNT];
    u64 total;
    s64 tid;
    const char *name;
};

/* Those that did the most, as most threads have the same total. */
static int by_activity(const void *left, const void *right)
{
    const struct thread_times *a = left, *b = right;

    return ORDER(b->total - b->ns[WALL_BLOCKED], a->total - a->ns[WALL_BLOCKED])
               ?: ORDER(a->tid, b->tid);
}

void wall_summary_print(const struct profile *profile, const char *coverage)
{
    struct table by_tid = TABLE_OF(struct thread_times);
    ARRAY(struct thread_times) threads = {0};

    for (u32 id = 0; id < profile_sample_count(profile); id++) {
        struct profile_sample sample = profile_sample(profile, id);
        s64 tid = profile_find_label(profile, sample.label_set, "tid")->number;
        struct thread_times *thread = table_put(&by_tid, &tid, sizeof(tid), NULL);
        u64 ns = sample.values[profile->default_sample_type];

        thread->tid = tid;
        thread->name = profile_label_text(profile, &sample, "thread");
        thread->total += ns;
        for (int state = 0; state < WALL_STATE_COUNT; state++)
            thread->ns[state] +=
                strcmp(profile_label_text(profile, &sample, "state"), wall_state_names[state]) ? 0
                                                                                               : ns;
    }
    for (u32 id = 0; id < table_count(&by_tid); id++)
        array_push(&threads, *(struct thread_times *)table_value(&by_tid, id));
    array_sort(&threads, by_activity);
    rankings_print_shares(profile, "elapsed time of all threads", coverage);
    log_plain("%s", "");
    log_plain("    elapsed  running runnable  blocked      gil      tid  thread");
    for (const struct thread_times *t = threads.items;
         t && t < threads.items + MIN(threads.count, SHOWN_THREADS); t++)
        log_plain("  %9s %7.1f%% %7.1f%% %7.1f%% %7.1f%%  %7ld  %s", units_duration(t->total).text,
                  units_percent(t->ns[WALL_RUNNING], t->total),
                  units_percent(t->ns[WALL_RUNNABLE], t->total),
                  units_percent(t->ns[WALL_BLOCKED], t->total),
                  units_percent(t->ns[WALL_GIL], t->total), t->tid, t->name);
    if (threads.count > SHOWN_THREADS)
        log_plain("  and %zu more threads", threads.count - SHOWN_THREADS);
    array_free(&threads);
    table_free(&by_tid);
}
