#include "collect/merge.h"

static size_t count_flagged(const struct walk *walk, u8 flag)
{
    size_t count = 0;

    for (size_t i = 0; i < walk->count; i++)
        count += (walk->frames[i].flags & flag) != 0;
    return count;
}

/* These return the count of frames if there is no such frame from `first` on. */
static size_t next_flagged(const struct walk *walk, size_t first, u8 flag)
{
    while (first < walk->count && !(walk->frames[first].flags & flag))
        first++;
    return first;
}

static size_t next_holding(const struct walk *native, size_t first, u64 address)
{
    for (; first + 1 < native->count; first++) {
        const struct frame *frame = &native->frames[first];

        if (!(frame->flags & FRAME_SIGNAL) && address >= frame->stack_address &&
            address < frame[1].stack_address)
            return first;
    }
    /* Where the last frame ends is not known. */
    return first < native->count && (native->frames[first].flags & FRAME_EVALUATOR) ? first
                                                                                    : native->count;
}

/* Without addresses, entries pair with evaluators in order. The innermost evaluator has none
 * while it starts or ends, which shows as one too many. */
static size_t first_candidate(const struct walk *native, const struct walk *script)
{
    size_t entry = next_flagged(script, 0, FRAME_ENTRY);

    if (entry < script->count && !script->frames[entry].stack_address &&
        native->status == WALK_COMPLETE && script->status == WALK_COMPLETE &&
        count_flagged(native, FRAME_EVALUATOR) == count_flagged(script, FRAME_ENTRY) + 1)
        return next_flagged(native, 0, FRAME_EVALUATOR) + 1;
    return 0;
}

size_t merge_stacks(const struct walk *native, const struct walk *script,
                    const struct frame **merged)
{
    size_t candidate = first_candidate(native, script);
    size_t count = 0, next_native = 0;

    for (size_t next_script = 0; next_script < script->count;) {
        size_t entry = next_flagged(script, next_script, FRAME_ENTRY);
        u64 address = entry < script->count ? script->frames[entry].stack_address : 0;
        size_t host = address ? next_holding(native, candidate, address)
                              : next_flagged(native, candidate, FRAME_EVALUATOR);

        if (host < native->count)
            candidate = host + 1;
        else if (native->status == WALK_COMPLETE) /* it runs on another stack, as a greenlet does */
            host = candidate;
        while (next_native < host)
            merged[count++] = &native->frames[next_native++];
        while (next_script <= entry && next_script < script->count)
            merged[count++] = &script->frames[next_script++];
    }
    while (next_native < native->count && (script->status == WALK_COMPLETE || !script->count))
        merged[count++] = &native->frames[next_native++];
    return count;
}
