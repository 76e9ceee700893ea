#include "stack/tiers.h"

bool tiers_runs_compiled(const struct files *files, struct walk *native)
{
    size_t first = 0;

    while (first < native->count && native->frames[first].kind != FRAME_ANONYMOUS)
        first++;
    return first < native->count &&
           !files_mark_evaluators(files, &(struct walk){native->frames, first, native->status});
}

static bool is_in_compiling_runtime(const struct frame *frame)
{
    for (int runtime = 0; frame->kind == FRAME_FILE && frame->runtime && runtime < RUNTIME_COUNT;
         runtime++)
        if ((frame->runtime >> runtime & 1) && runtimes[runtime]->compiles_frames)
            return true;
    return false;
}

/* A library's code counts for its caller, and so does a stub that is not shown. */
static enum tier tier_of_compiled_frames(const struct functions *functions,
                                         const struct walk *native)
{
    for (const struct frame *frame = native->frames; frame < native->frames + native->count;
         frame++) {
        if (is_in_compiling_runtime(frame))
            return TIER_RUNTIME;
        if (frame->kind != FRAME_SCRIPT)
            continue;

        const struct function *function = functions_find(functions, frame->object);

        if (!function || !runtimes[function->runtime]->compiles_frames)
            return TIER_UNKNOWN;
        if (function->is_stub && function->is_internal)
            continue;
        return function->is_stub ? TIER_RUNTIME : function->tier;
    }
    return TIER_UNKNOWN;
}

/* While no guest runs, a context is busy with its language's own work, such as parsing. */
static enum tier tier_of_guests(const struct placed_calls *calls)
{
    array_for_each (call, &calls->all)
        if (call->is_guest)
            return call->function ? call->function->tier : TIER_UNKNOWN;
    return TIER_RUNTIME;
}

struct tier_reading tiers_read(const struct stacks *stacks, struct walks *walks,
                               const struct sample_record *record)
{
    bool is_in_context =
        (record->flags & SAMPLE_CALLS_GUESTS) && record->context && !walks->script.count;

    if (walks->calls_guests || is_in_context)
        return (struct tier_reading){
            walks->calls_guests ? tier_of_guests(&stacks->calls) : TIER_RUNTIME, SERIES_OF_GUESTS};
    if (!walks->script.count) {
        enum tier tier = tier_of_compiled_frames(stacks->functions, &walks->native);

        /* A VM's compiler may be written in its own language. */
        return (struct tier_reading){tier && record->phase ? TIER_RUNTIME : tier,
                                     SERIES_OF_COMPILED_FRAMES};
    }

    const struct runtime_ops *runtime = runtimes[walks->script.frames->runtime % RUNTIME_COUNT];

    if (runtime->compiled_tier && files_find_phase(stacks->files, &walks->native))
        return (struct tier_reading){TIER_RUNTIME, SERIES_OF_SCRIPTS};
    if (runtime->compiled_tier && tiers_runs_compiled(stacks->files, &walks->native))
        return (struct tier_reading){runtime->compiled_tier, SERIES_OF_SCRIPTS};
    return (struct tier_reading){runtime->compiled_tier || runtime->written_in ? TIER_INTERPRETED
                                                                               : TIER_UNKNOWN,
                                 SERIES_OF_SCRIPTS};
}
