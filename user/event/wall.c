#include "event/wall.h"

#include "kernel/wall.h"

#define VALUE_RUNNING (VALUE_FIRST_TALLY + TALLY_RUNNING)

_Static_assert(TALLY_COUNTED - TALLY_RUNNING == WALL_STATE_COUNT, "a value for each state");

const char *const wall_state_names[WALL_STATE_COUNT] = {"running", "runnable", "blocked", "gil"};

struct span {
    struct collector *collector;
    u64 start;
    u64 end;
};

/* A thread's time on the CPU, which is shared out among its ticks. */
struct running {
    u64 ns;
    u64 samples;
};

static void add_open_interval(void *context, u64 key, const void *value)
{
    const struct span *span = context;
    const struct wall_thread *thread = value;
    struct tally open = {.thread = thread->key};
    u64 since = MAX(thread->since, span->start);

    (void)key;
    if (!thread->key.image || since >= span->end)
        return;
    /* A later period gets it, with its stack. */
    if (thread->is_deferred && !thread->stack && !span->collector->memory.book.is_last_reading)
        return;
    for (int state = 0; thread->is_deferred && state < WALL_STATE_COUNT; state++)
        open.values[TALLY_RUNNING + state] = thread->deferred_ns[state];
    open.values[TALLY_RUNNING + thread->state % WALL_STATE_COUNT] += span->end - since;
    memory_watch_add_tally(&span->collector->memory, tally_key(&thread->key, thread->stack), &open);
}

static struct stack_place place_of(const struct stacks *stacks, u32 id)
{
    size_t frame_count;

    return stacks_get(stacks, id, &frame_count)->place;
}

/* A thread that is waking up is still runnable. */
static u64 running_samples(const struct stacks *stacks, u32 id)
{
    return stacks_is_marker(stacks, id, MARKER_WAKING) ? 0
                                                       : stacks_values(stacks, id)[VALUE_SAMPLES];
}

static void charge(struct stacks *stacks, u32 id, enum wall_state state, u64 ns)
{
    struct stack_place place = place_of(stacks, id);

    place.state = state + 1;
    if (ns)
        stacks_values(stacks,
                      stacks_extend(stacks, place, NULL, 0, id, WALK_COMPLETE))[VALUE_WALL] += ns;
}

void wall_give_values(struct collector *collector, u64 start, u64 end)
{
    struct stacks *stacks = &collector->stacks;

    end = collector->overhead.of[COST_WALL].stopped_at ?: end;
    kernel_each_wall_thread(collector->kernel, add_open_interval,
                            &(struct span){collector, start, end});

    u32 thread_count = table_count(&collector->threads.ids);
    struct running *threads = alloc_zeroed((thread_count + 1) * sizeof(*threads));

    for (EACH_ID(id, &stacks->counts)) {
        struct running *thread = &threads[MIN(place_of(stacks, id).thread, thread_count)];

        thread->ns += stacks_values(stacks, id)[VALUE_RUNNING];
        thread->samples += running_samples(stacks, id);
        stacks_values(stacks, id)[VALUE_WALL] = 0;
    }
    for (EACH_ID(id, &stacks->counts)) {
        const struct running *thread = &threads[MIN(place_of(stacks, id).thread, thread_count)];
        const u64 *values = stacks_values(stacks, id);

        if (running_samples(stacks, id))
            charge(stacks, id, WALL_RUNNING,
                   (u64)((double)thread->ns * (double)values[VALUE_SAMPLES] /
                         (double)thread->samples));
        for (int state = WALL_RUNNABLE; state < WALL_STATE_COUNT; state++)
            charge(stacks, id, state, values[VALUE_RUNNING + state]);
    }
    for (u32 id = 0; id < thread_count; id++)
        if (threads[id].ns && !threads[id].samples)
            charge(stacks,
                   stacks_marker(stacks, (struct stack_place){.thread = id}, MARKER_NOT_SAMPLED),
                   WALL_RUNNING, threads[id].ns);
    free(threads);
}
