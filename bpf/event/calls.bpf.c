/* Counts and times calls in the kernel, so that they stay exact however fast they come. */
#include "event/slices.h"
#include "uprobe/shadow.h"

#define MAX_RACES 4

DEFINE_HASH(call_paths, u64, struct call_path, MAX_CALL_PATHS);
DEFINE_HASH(call_times, u64, struct call_times, MAX_TIMED_FUNCTIONS);

GLOBAL u64 calls_begin(struct probe_thread *thread, u64 parent, u64 function, u64 native_stack)
{
    NOT_NULL(thread);

    u64 context = scope_label(&thread->contexts);
    u64 phase = thread->phases.depth
                    ? shadow_phase(thread, IN_OWN_FRAME(thread->event.registers[REGISTER_SP]))
                    : 0;
    u64 key = hash_mix(hash_mix(hash_mix(thread->own_stack, parent), function), native_stack);

    key = hash_mix(hash_mix(key, context), phase) | 1;

    struct call_path *path = find_or_add(&call_paths, &key);

    /* The function's own count then has the call, and user space adds it without a stack. */
    if (!path)
        return 0;
    if (!path->calls)
        *path =
            (struct call_path){thread->key, parent, function, native_stack, context, phase, 0, 0};
    path->calls++;
    return key;
}

GLOBAL int calls_send_slice(u64 key, u64 now, u64 total_ns)
{
    const struct call_path *path = bpf_map_lookup_elem(&call_paths, &key);

    if (path && total_ns >= slice_controls[SLICE_CALL].shortest_ns)
        return slice_send(
            &(struct slice_record){.thread = path->thread, .end = now, .ns = total_ns, .key = key},
            SLICE_CALL);
    if (path)
        __sync_fetch_and_add(&slice_controls[SLICE_CALL].too_short, 1);
    return 0;
}

GLOBAL int calls_end(const struct shadow_entry *entry, u64 total_ns)
{
    NOT_NULL(entry);

    u64 path_key = entry->path, function = entry->function;
    struct call_path *path = bpf_map_lookup_elem(&call_paths, &path_key);
    struct call_times *times = find_or_add(&call_times, &function);
    u64 bucket = duration_bucket(total_ns);

    opaque(bucket);

    if (path)
        __sync_fetch_and_add(&path->self_ns, total_ns - entry->children_ns);
    if (!times || bucket >= DURATION_BUCKETS) {
        count_probe(without_room, 1);
        return 0;
    }
    __sync_fetch_and_add(&times->calls, 1);
    __sync_fetch_and_add(&times->buckets[bucket], 1);
    for (int race = 0; race < MAX_RACES; race++) {
        u64 max_ns = times->max_ns;

        if (total_ns <= max_ns)
            break;
        __sync_val_compare_and_swap(&times->max_ns, max_ns, total_ns);
    }
    return 0;
}
