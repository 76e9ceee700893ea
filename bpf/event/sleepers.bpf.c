/* Finds the threads that the scheduler has told nothing of, and lists those that are asleep with no
 * stack. The tracer walks them, without waking them. */
#include "event/wall.h"

/* The BPF stack has no room for these, and only one listing runs at a time. */
static struct sleeper listed;
static struct mapping_scratch scratch;

SEC("iter/task")
int find_threads(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct thread_key key;

    if (!task || !task->mm || !target_identify(task, &key))
        return 0;

    struct wall_thread *thread = wall_thread_of(task);
    struct thread_state *state = find_or_add(&threads, &key);

    if (!thread || !state)
        return 0;
    if (!state->comm[0])
        BPF_CORE_READ_STR_INTO(&state->comm, task, comm);
    if (!thread->key.image) {
        /* The field's width differs between kernels. */
        bool is_running = BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);

        thread->key = key;
        thread->needs_stack = !is_running;
        thread->state = is_running ? WALL_RUNNING : task->__state ? WALL_BLOCKED : WALL_RUNNABLE;
    }
    if (!thread->needs_stack)
        return 0;
    listed.task = (u64)task;
    listed.left_cpu_at = thread->left_cpu_at;
    listed.thread.key = thread->key;
    listed.thread.status = task_walk_start(task, &listed.thread.start, &scratch);
    listed.thread.thread_pointer = task_thread_pointer(task);
    BPF_CORE_READ_STR_INTO(&listed.thread.comm, task, comm);
    bpf_seq_write(context->meta->seq, &listed, sizeof(listed));
    return 0;
}

/* A thread that has run since it was listed may have changed what the tracer read, so its stack is
 * refused: `stack` becomes 0. */
SEC("syscall")
int query_set_sleeper_stack(struct sleeper *sleeper)
{
    struct wall_thread *thread = LOOKUP(wall_threads, sleeper->task);

    if (!thread || !thread->needs_stack || thread->left_cpu_at != sleeper->left_cpu_at) {
        sleeper->stack = 0;
        return 0;
    }
    thread->stack = sleeper->stack;
    thread->needs_stack = false;
    if (sleeper->awaits_gil && thread->state == WALL_BLOCKED)
        thread->state = WALL_GIL;
    return 0;
}
