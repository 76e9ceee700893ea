/* Finds the current thread's states, and labels the sample from the innermost one.
 *
 * A state is found in its interpreter's own list, by thread_id: that is pthread_self(), which
 * follows from the thread pointer. Unlike the interpreter's thread-local variable, this
 * needs no symbol, and still holds while the GIL is released. A thread that calls into a
 * sub-interpreter has a state in each; newer ones are further in. */
#include "runtime/cpython_walker.h"

/* A shorter list is searched faster than a note about it is checked. */
#define LONG_LIST 16

/* A program can end its main interpreter and start another at the same address, whose serial
 * numbers begin again. So what has been excluded is forgotten every 2^33 ns, about 9 s. */
#define EXCLUSION_AGE_BITS 33

/* Loads a thread state. If it is this thread's and runs code, points the walker at its frame. */
GLOBAL int cpython_try_thread(struct capture *capture, const struct cpython_offsets *offsets,
                              u64 thread)
{
    NOT_NULL(capture && offsets);

    struct walker *walker = walker_of(capture);

    if (!load_object(walker, thread, offsets->thread_id + 8) ||
        FIELD(u64, walker, offsets->thread_id) != capture_pthread(capture))
        return 0;
    walker->frame = FIELD(u64, walker, offsets->thread_frame);
    if (offsets->cframe_previous) {
        walker->thread = thread;
        walker->cframe = walker->frame;
        walker->frame = walker->first_frame =
            read_target_word(walker->cframe + offsets->cframe_frame);
        /* The root one is part of the thread state, and has no frames. */
        if (walker->cframe - thread >= SMALLEST_PAGE_SIZE) {
            walker->unconfirmed = capture->sample.script_count + 1;
            return 1;
        }
    }
    return walker->frame != 0;
}

/* A freed state can keep its contents, but its neighbour no longer points at it. */
static __always_inline bool
loaded_thread_is_linked(struct walker *walker, const struct cpython_offsets *offsets, u64 thread)
{
    u64 previous = FIELD(u64, walker, offsets->thread_previous);
    u64 interpreter = FIELD(u64, walker, offsets->thread_interpreter);

    return thread == read_target_word(previous ? previous + offsets->thread_next
                                               : interpreter + offsets->interpreter_threads);
}

static __always_inline u64 gil_of(const struct cpython_config *config, u64 interpreter)
{
    const struct cpython_offsets *offsets = &config->offsets;

    return offsets->runtime_gil ? config->runtime + offsets->runtime_gil
                                : read_target_word(interpreter + offsets->interpreter_gil);
}

static __always_inline bool holds_the_world(const struct cpython_config *config, u64 interpreter,
                                            u64 thread)
{
    u64 lock[2];

    if (config->offsets.interpreter_stopper)
        return read_target_word(interpreter + config->offsets.interpreter_stopper) == thread;
    read_target(lock, sizeof(lock), gil_of(config, interpreter) + CPYTHON_GIL_HOLDER);
    return lock[0] == thread && (u32)lock[1] == 1;
}

/* For the innermost thread state, which is loaded. The main interpreter's id is 0. */
GLOBAL int cpython_label(struct capture *capture, const struct cpython_config *config, u64 thread,
                         int is_main)
{
    NOT_NULL(capture && config);

    const struct cpython_offsets *offsets = &config->offsets;
    u64 interpreter = FIELD(u64, walker_of(capture), offsets->thread_interpreter);
    u64 collector = offsets->gc_is_global ? config->runtime : interpreter;
    u64 id = is_main ? 0 : read_target_word(interpreter + offsets->interpreter_id);

    walker_of(capture)->has_labels = true;
    capture->sample.place = (struct context_place){interpreter, id + 1, RUNTIME_cpython, false};
    if (id)
        capture->sample.context =
            label_send(&capture->sample.thread, RUNTIME_cpython, CPYTHON_LABEL_INTERPRETER | id);
    if ((u32)read_target_word(collector + offsets->gc_collecting) &&
        holds_the_world(config, interpreter, thread))
        capture->sample.phase =
            label_send(&capture->sample.thread, RUNTIME_cpython, CPYTHON_LABEL_GC);
    if (capture->start.futex &&
        capture->start.futex - gil_of(config, interpreter) < CPYTHON_GIL_SIZE)
        capture->sample.flags |= SAMPLE_AWAITS_GIL;
    if (!KEEPS_STATISTICS || (capture->sample.flags & SAMPLE_KEYED))
        return 0;

    /* The process may be gone when the tracer next looks. */
    u64 statistics = collector + offsets->gc_statistics;

    function_add_memory(&capture->script, interpreter + offsets->interpreter_id, sizeof(id));
    if (offsets->gc_statistics_size != CPYTHON_PLAIN_GC_STATISTICS) {
        function_add_memory(&capture->script, statistics, sizeof(statistics));
        statistics = read_target_word(statistics);
    }
    function_add_memory(&capture->script, statistics, offsets->gc_statistics_size);
    return function_send(capture, 0, interpreter);
}

static __always_inline u64 own_topic(struct capture *capture, enum search_fact fact)
{
    u64 age = fact == SEARCH_EXCLUDED ? capture->sample.time >> EXCLUSION_AGE_BITS : 0;

    return search_topic(fact, walker_of(capture)->search.list + age, capture_pthread(capture));
}

/* Returns whether the state is still this thread's and runs code. It is then walked next. */
static __always_inline bool take_remembered(struct capture *capture,
                                            const struct cpython_offsets *offsets, u64 thread)
{
    struct walker *walker = walker_of(capture);

    if (thread && cpython_try_thread(capture, offsets, thread) &&
        loaded_thread_is_linked(walker, offsets, thread))
        return true;
    walker->frame = walker->unconfirmed = 0;
    return false;
}

static __always_inline int found(struct capture *capture, const struct cpython_config *config,
                                 u64 thread)
{
    struct walker *walker = walker_of(capture);
    bool is_main = !walker->search.next_interpreter;

    if (!walker->has_labels)
        cpython_label(capture, config, thread, is_main);
    if (is_main)
        capture->script.hint = thread;
    if (is_main && (config->tasks.task_coroutine || config->tasks.current_greenlet) &&
        !(capture->sample.flags & SAMPLE_KEYED)) {
        cpython_look_for_tasks(capture, config, thread);
        if (config->tasks.running)
            cpython_expect_running(capture, config);
    }
    walker->search.thread = 0;
    return WALK_CONTINUE;
}

static __always_inline int enter_list(struct capture *capture, const struct cpython_config *config)
{
    const struct cpython_offsets *offsets = &config->offsets;
    struct walker *walker = walker_of(capture);
    struct search *search = &walker->search;
    u64 interpreter = search->next_interpreter;

    *search = (struct search){.next_interpreter =
                                  read_target_word(interpreter + offsets->interpreter_next)};
    if (search->next_interpreter)
        search->list =
            hash_mix(interpreter, read_target_word(interpreter + offsets->interpreter_id));

    u64 thread = search->next_interpreter ? 0 : capture->script.hint;

    thread = thread ?: search_recall(capture, own_topic(capture, SEARCH_FOUND));
    if (take_remembered(capture, offsets, thread))
        return found(capture, config, thread);
    thread = search_recall(capture, own_topic(capture, SEARCH_STOPPED));
    if (thread) {
        search_note(capture, own_topic(capture, SEARCH_STOPPED), 0);
        search->is_resumed = load_object(walker, thread, offsets->thread_id + 8) &&
                             FIELD(u64, walker, offsets->thread_interpreter) == interpreter &&
                             loaded_thread_is_linked(walker, offsets, thread);
    }
    search->thread =
        search->is_resumed ? thread : read_target_word(interpreter + offsets->interpreter_threads);
    search->excluded = search_recall(capture, own_topic(capture, SEARCH_EXCLUDED));
    return WALK_CONTINUE;
}

/* For the loaded state. One that runs no code may be about to: a new thread's state is made by its
 * parent, under the parent's id or none. Only the oldest is known to have been made by its user. */
static __always_inline bool may_become_ours(struct capture *capture,
                                            const struct cpython_offsets *offsets, u64 thread)
{
    struct walker *walker = walker_of(capture);
    u64 frame = FIELD(u64, walker, offsets->thread_frame);
    u64 user = FIELD(u64, walker, offsets->thread_id);

    if (offsets->cframe_previous ? frame - thread >= SMALLEST_PAGE_SIZE : frame != 0)
        return false;
    return FIELD(u64, walker, offsets->thread_next) || !user || user == capture_pthread(capture);
}

static __always_inline int look_at_next(struct capture *capture,
                                        const struct cpython_config *config)
{
    const struct cpython_offsets *offsets = &config->offsets;
    struct walker *walker = walker_of(capture);
    struct search *search = &walker->search;
    u64 thread = search->thread;

    if (cpython_try_thread(capture, offsets, thread)) {
        search_note(capture, own_topic(capture, SEARCH_FOUND), thread);
        return found(capture, config, thread);
    }
    search_note(capture,
                search_topic(SEARCH_FOUND, search->list, FIELD(u64, walker, offsets->thread_id)),
                thread);

    bool is_undecided = may_become_ours(capture, offsets, thread);
    u64 serial = offsets->thread_serial && (!search->steps || search->excluded || is_undecided)
                     ? read_target_word(thread + offsets->thread_id + offsets->thread_serial)
                     : 0;

    if (!search->steps++ || is_undecided)
        search->excludable = serial - (serial && is_undecided);
    search->thread =
        serial && serial <= search->excluded ? 0 : FIELD(u64, walker, offsets->thread_next);
    if (search->thread && capture->clock.is_late)
        search_note(capture, own_topic(capture, SEARCH_STOPPED), search->thread);
    if (search->thread)
        return WALK_CONTINUE;
    if (search->is_resumed)
        return WALK_TIMED_OUT;
    /* A list that changes meanwhile can seem to end early. */
    if (search->steps >= LONG_LIST && loaded_thread_is_linked(walker, offsets, thread))
        search_note(capture, own_topic(capture, SEARCH_EXCLUDED), search->excludable);
    return WALK_CONTINUE;
}

GLOBAL int cpython_next(struct capture *capture, const struct runtime_config *config)
{
    NOT_NULL(capture && config);

    const struct walker *walker = walker_of(capture);

    if (walker->frame || walker->awaits_entry || walker->unconfirmed)
        return cpython_walk_frame(capture, config_of(config));
    if (walker->search.thread)
        return look_at_next(capture, config_of(config));
    return walker->search.next_interpreter ? enter_list(capture, config_of(config)) : WALK_COMPLETE;
}

GLOBAL int cpython_begin(struct capture *capture, const struct runtime_config *config)
{
    NOT_NULL(capture && config);

    const struct cpython_offsets *offsets = &config_of(config)->offsets;
    struct walker *walker = walker_of(capture);

    walker->frame = walker->code = walker->file = walker->awaits_entry = walker->unconfirmed =
        walker->search.thread = 0;
    walker->has_labels = false;
    __builtin_memset(walker->tasks, 0, sizeof(walker->tasks));
    walker->search.next_interpreter =
        read_target_word(config_of(config)->runtime + offsets->runtime_interpreters);
    return WALK_CONTINUE;
}
