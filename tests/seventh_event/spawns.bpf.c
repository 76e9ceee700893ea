/* Counts the threads and processes that the target starts, by stack. */
#include "spawns.h"
#include "track/cost.h"
#include "track/current_stack.h"
#include "track/target.h"

DEFINE_HASH(spawn_counts, u64, struct spawn_count, 4096);

SEC("tp_btf/task_newtask")
int BPF_PROG(on_spawn)
{
    struct thread_key key;
    u64 start = clock_now();

    if (!target_identify(bpf_get_current_task_btf(), &key))
        return 0;

    u64 stack = keyed_stack_take(&key, target_thread(key), 0);
    struct spawn_count *spawned = find_or_add(&spawn_counts, &stack);

    if (spawned) {
        spawned->thread = key;
        spawned->count++;
    }
    cost_charge(COST_LIFECYCLE, start);
    return 0;
}
