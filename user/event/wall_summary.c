/* The tables of the event wall. Threads that work come first, as an idle pool has the most time. */
#include "event/wall_summary.h"

#include "base/log.h"
#include "event/rankings.h"

/* A thread is idle if it has spent this much of its time in one wait. On a busy machine that
 * includes the time from being woken to getting a CPU. */
#define IDLE_PERCENT 99

const char *const wall_state_names[WALL_STATE_COUNT] = {"running", "runnable", "blocked", "gil"};

struct thread_times {
    u64 ns[WALL_STATE_COUNT];
    u64 total;
    u64 longest_wait;
    s64 tid;
    const char *name;
};

struct thread_choice {
    const struct profile *profile;
    struct table by_tid;
    bool wants_idle;
};

static bool is_idle(const struct thread_times *thread)
{
    u64 runnable = thread->ns[WALL_RUNNABLE];

    return thread->longest_wait > runnable &&
           units_percent(thread->longest_wait + runnable, thread->total) >= IDLE_PERCENT;
}

/* Ranks threads by their time unblocked, as most have the same total. */
static int by_activity(const void *left, const void *right)
{
    const struct thread_times *a = left, *b = right;

    return ORDER(is_idle(a), is_idle(b))
               ?: ORDER(b->total - b->ns[WALL_BLOCKED], a->total - a->ns[WALL_BLOCKED])
               ?: ORDER(a->tid, b->tid);
}

static struct thread_times *thread_of(struct thread_choice *choice, u32 label_set)
{
    s64 tid = profile_find_label(choice->profile, label_set, "tid")->number;
    struct thread_times *thread = table_put(&choice->by_tid, &tid, sizeof(tid), NULL);

    thread->tid = tid;
    return thread;
}

static bool is_chosen(void *context, u32 label_set)
{
    struct thread_choice *choice = context;

    return is_idle(thread_of(choice, label_set)) == choice->wants_idle;
}

static void add_up(struct thread_choice *choice)
{
    const struct profile *profile = choice->profile;

    profile_for_each_sample (sample, profile) {
        struct thread_times *thread = thread_of(choice, sample.label_set);
        u64 ns = sample.values[profile->default_sample_type];

        thread->name = profile_label_text(profile, &sample, "thread");
        thread->total += ns;
        for (int state = 0; state < WALL_STATE_COUNT; state++) {
            if (strcmp(profile_label_text(profile, &sample, "state"), wall_state_names[state]) != 0)
                continue;
            thread->ns[state] += ns;
            thread->longest_wait = MAX(thread->longest_wait, state == WALL_BLOCKED ? ns : 0);
        }
    }
}

static void print_threads(const struct thread_times *threads, size_t count)
{
    log_plain("%s", "");
    log_plain("    elapsed  running runnable  blocked      gil      tid  thread");
    for (const struct thread_times *t = threads; t && t < threads + MIN(count, SHOWN_THREADS); t++)
        log_plain("  %9s %7.1f%% %7.1f%% %7.1f%% %7.1f%%  %7ld  %s", units_duration(t->total).text,
                  units_percent(t->ns[WALL_RUNNING], t->total),
                  units_percent(t->ns[WALL_RUNNABLE], t->total),
                  units_percent(t->ns[WALL_BLOCKED], t->total),
                  units_percent(t->ns[WALL_GIL], t->total), t->tid, t->name);
    if (count > SHOWN_THREADS)
        log_plain("  and %zu more threads", count - SHOWN_THREADS);
}

static void print_part(struct thread_choice *choice, size_t count, const char *coverage)
{
    SCOPED char *what = alloc_printf(choice->wants_idle ? "elapsed time of %zu idle thread%s"
                                                        : "elapsed time of %zu thread%s at work",
                                     count, units_plural(count));

    rankings_print_shares(choice->profile, what, coverage,
                          (struct sample_choice){is_chosen, choice});
}

void wall_print_tables(const void *self)
{
    struct thread_choice choice = {((const struct event *)self)->profile,
                                   TABLE_OF(struct thread_times), false};
    SCOPED ARRAY(struct thread_times) threads = {0};
    size_t idle = 0;

    add_up(&choice);
    table_for_each (const struct thread_times, thread, &choice.by_tid) {
        array_push(&threads, *thread);
        idle += is_idle(thread);
    }
    array_sort(&threads, by_activity);
    if (idle && idle < threads.count) {
        print_part(&choice, threads.count - idle, event_coverage(self).text);
        choice.wants_idle = true;
        print_part(&choice, idle, event_coverage(self).text);
    } else {
        rankings_print_shares(choice.profile, "elapsed time of all threads",
                              event_coverage(self).text, ALL_SAMPLES);
    }
    print_threads(threads.items, threads.count);
    table_free(&choice.by_tid);
}
