/* What every program needs first: the settings, and ids as the tracer sees them. */
#include "track/target.h"

#define MAX_PID_NAMESPACE_DEPTH 32

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile struct settings settings = {0};
volatile u64 clock_offset;
u64 zeros[LARGEST_NEW_VALUE / 8];

/* bpf_get_ns_current_pid_tgid() fails for a task in a namespace below the tracer's. */
GLOBAL u32 pid_in_tracer_namespace(u64 pid_address)
{
    struct pid *pid = (struct pid *)pid_address;
    u64 numbers = pid_address + bpf_core_field_offset(struct pid, numbers);
    u32 depth = BPF_CORE_READ(pid, level);

    for (u64 level = 0; level <= MAX_PID_NAMESPACE_DEPTH; level++) {
        struct upid *number = (struct upid *)(numbers + level * bpf_core_type_size(struct upid));

        opaque(depth); /* or the two bounds become one that the verifier cannot follow */
        if (level > depth)
            break;
        if (BPF_CORE_READ(number, ns, ns.inum) == settings.pid_namespace)
            return BPF_CORE_READ(number, nr);
    }
    return 0;
}
