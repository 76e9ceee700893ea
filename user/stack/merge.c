#include "stack/merge.h"

#include "runtime/list.h"

#include <string.h>

/* Entries with no address of their own. */
static size_t count_loose_entries(const struct walk *script)
{
    size_t count = 0;

    for (size_t i = 0; i < script->count; i++)
        count += (script->frames[i].flags & FRAME_ENTRY) && !script->frames[i].stack_address;
    return count;
}

/* These return the count of frames if there is no such frame from `first` on. */
static size_t next_entry(const struct walk *script, size_t first)
{
    while (first < script->count && !(script->frames[first].flags & FRAME_ENTRY))
        first++;
    return first;
}

static size_t next_evaluator(const struct walk *native, size_t first, const struct walk *script)
{
    while (first < native->count &&
           !((native->frames[first].flags & FRAME_EVALUATOR) &&
             (native->frames[first].runtime >> script->frames->runtime & 1)))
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
    size_t entry = next_entry(script, 0), evaluators = 0;

    for (size_t i = 0; (i = next_evaluator(native, i, script)) < native->count; i++)
        evaluators++;
    if (entry < script->count && !script->frames[entry].stack_address &&
        native->status == WALK_COMPLETE && script->status == WALK_COMPLETE &&
        evaluators == count_loose_entries(script) + 1)
        return next_evaluator(native, 0, script) + 1;
    return 0;
}

/* Sets, for each frame of one runtime, the index of the native frame that it goes inside. */
static void find_hosts(const struct walk *native, const struct walk *script, u16 *hosts,
                       bool *is_replaced)
{
    size_t candidate = first_candidate(native, script);

    for (size_t first = 0; first < script->count;) {
        size_t entry = next_entry(script, first);
        u64 address = entry < script->count ? script->frames[entry].stack_address : 0;
        size_t host = address ? next_holding(native, candidate, address)
                              : next_evaluator(native, candidate, script);

        if (host < native->count) {
            /* In a flat interpreter, many entries have one host. */
            candidate = host + !address;
            is_replaced[host] |= address && (script->frames[entry].flags & FRAME_REPLACES_HOST);
        } else if (native->status == WALK_COMPLETE) {
            host = candidate; /* it runs on another stack, as a greenlet does */
        } else {
            candidate = host;
        }
        for (; first <= entry && first < script->count; first++)
            hosts[first] = host;
    }
}

size_t merge_stacks(const struct walk *native, const struct walk *script,
                    const struct frame **merged)
{
    struct {
        size_t next, end;
    } runs[RUNTIME_COUNT];
    bool is_replaced[MAX_NATIVE_FRAMES];
    u16 hosts[MAX_SCRIPT_FRAMES];
    size_t run_count = 0, count = 0, scripts_left = script->count;

    memset(is_replaced, 0, native->count);
    for (size_t first = 0, end = 0; first < script->count; first = end, run_count++) {
        while (end < script->count &&
               (script->frames[end].runtime == script->frames[first].runtime ||
                run_count + 1 == RUNTIME_COUNT))
            end++;
        find_hosts(native, &(struct walk){script->frames + first, end - first, script->status},
                   hosts + first, is_replaced);
        runs[run_count].next = first;
        runs[run_count].end = end;
    }
    for (size_t host = 0; host <= native->count; host++) {
        for (size_t run = 0; run < run_count; run++)
            for (; runs[run].next < runs[run].end && hosts[runs[run].next] <= host; scripts_left--)
                merged[count++] = &script->frames[runs[run].next++];
        if (script->count && !scripts_left && script->status != WALK_COMPLETE)
            break;
        if (host < native->count &&
            (!is_replaced[host] || (native->frames[host].flags & FRAME_CALLED)))
            merged[count++] = &native->frames[host];
    }
    return count;
}
