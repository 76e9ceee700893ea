/* Runs the walker of each runtime that the process holds. */
#include "walk/script.h"

/* Frames, entry markers and the search for the thread all take steps. */
#define MAX_SCRIPT_STEPS 32768

/* Takes the place of each function that the tracer leaves out. See user/kernel/copies.c. */
GLOBAL int part_not_loaded(void)
{
    return WALK_NOT_FOUND;
}

#define RUNTIME_BIT(name) | 1U << RUNTIME_##name
#define ALL_WALKED_RUNTIMES (0 FOR_EACH_WALKED_RUNTIME(RUNTIME_BIT))

struct walk {
    struct capture *capture;
    const struct runtime_config *config;
};

#define DEFINE_WALK(name)                                                                          \
    static long name##_loop(u32 turn __attribute__((unused)), struct walk *walk)                   \
    {                                                                                              \
        walk_clock_step(&walk->capture->clock);                                                    \
        walk->capture->script.status = name##_next(walk->capture, walk->config);                   \
        return walk->capture->script.status != WALK_CONTINUE || walk->capture->clock.is_late;      \
    }                                                                                              \
    static __always_inline void name##_walk(struct walk *walk)                                     \
    {                                                                                              \
        walk->capture->script.status = name##_begin(walk->capture, walk->config);                  \
        if (walk->capture->script.status == WALK_CONTINUE)                                         \
            repeat(MAX_SCRIPT_STEPS, name##_loop, walk);                                           \
    }
FOR_EACH_WALKED_RUNTIME(DEFINE_WALK)

static __always_inline bool walk_prepare(struct walk *walk, enum runtime_id runtime)
{
    struct capture *capture = walk->capture;
    bool in_interpreter = capture->native.runtimes & (1U << runtime);

    walk->config = runtime_config_of(capture->sample.thread.image, runtime);
    if (!walk->config)
        return false;
    capture->sample.unattached_runtimes &= ~(1U << runtime);
    /* A whole native stack that never enters the interpreter has no script frames. */
    if (!in_interpreter && !walk->config->is_everywhere &&
        capture->sample.native_status == WALK_COMPLETE)
        return false;
    capture->script.runtime = runtime;
    /* A walk that ran out of steps may have left pieces. */
    capture->script.function_size = 0;
    return true;
}

static __always_inline void walk_finish(struct capture *capture)
{
    u32 status = capture->script.status;

    if (status == WALK_CONTINUE)
        status = capture->clock.is_late ? WALK_TIMED_OUT : WALK_TRUNCATED;
    if (status != WALK_COMPLETE)
        capture->sample.script_status = status;
}

#define RUN_WALKER(name)                                                                           \
    if (walk_prepare(&walk, RUNTIME_##name)) {                                                     \
        capture->script.hint = thread->runtime_hints[RUNTIME_##name];                              \
        name##_walk(&walk);                                                                        \
        thread->runtime_hints[RUNTIME_##name] = capture->script.hint;                              \
        walk_finish(capture);                                                                      \
    }

GLOBAL int script_walk(struct capture *capture, struct thread_state *thread)
{
    struct walk walk = {.capture = capture};

    NOT_NULL(capture && thread);
    capture->sample.unattached_runtimes =
        ALL_WALKED_RUNTIMES &
        (capture->sample.native_status == WALK_DEFERRED ? ~0U : capture->native.runtimes);
    FOR_EACH_WALKED_RUNTIME(RUN_WALKER)
    return 0;
}

GLOBAL int script_mark_entry(struct capture *capture, u64 stack_address, u32 flags)
{
    if (!capture || !capture->sample.script_count)
        return 0;

    struct frame *last = script_last_frame(capture);

    if (!(last->flags & FRAME_ENTRY)) {
        last->flags |= FRAME_ENTRY | flags;
        last->stack_address = stack_address;
    }
    return 0;
}
