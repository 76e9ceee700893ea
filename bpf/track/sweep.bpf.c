/* What lets the tracer forget functions and stacks, in a recording that goes on for days. */
#include "track/current_stack.h"
#include "track/bank.h"

volatile u64 active_bank;

static long forget_recent(u32 index, struct capture **capture)
{
    (*capture)->script.recent_functions[index % RECENT_FUNCTIONS] = 0;
    return 0;
}

/* For the tick's capture and the pooled one with this index. A walk may be using them; it then only
 * sends a function again. */
SEC("syscall")
int query_forget_recent_functions(u32 *given_index)
{
    u32 index = *given_index;
    struct capture *capture = bpf_map_lookup_elem(&tick_captures, &index);

    if (capture)
        bpf_loop(RECENT_FUNCTIONS, forget_recent, &capture, 0);

    struct pooled_capture *pooled = bpf_map_lookup_elem(&pooled_captures, &index);

    if (!pooled)
        return 0;
    capture = &pooled->capture;
    bpf_loop(RECENT_FUNCTIONS, forget_recent, &capture, 0);
    return 0;
}
