/* Lists every thread of the target with its registers, and wakes none. */
#include "thread_listing.h"
#include "track/current_stack.h"
#include "track/target.h"

#define TASK_UNINTERRUPTIBLE 2
#define TASK_STOPPED_OR_TRACED 12

/* The BPF stack has no room for these, and only one listing runs at a time. */
static struct listed_thread listed;
static struct mapping_scratch scratch;

SEC("iter/task")
int list_threads(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct thread_key key;

    if (!task || !task->mm || !target_identify(task, &key))
        return 0;

    u32 state = task->__state;

    listed.switches = task->nvcsw + task->nivcsw;
    if (BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu))
        listed.state = LISTED_RUNNING;
    else if (state & TASK_STOPPED_OR_TRACED)
        listed.state = LISTED_STOPPED;
    else
        listed.state = state & TASK_UNINTERRUPTIBLE ? LISTED_UNINTERRUPTIBLE
                       : state                      ? LISTED_BLOCKED
                                                    : LISTED_RUNNABLE;
    listed.thread.key = key;
    listed.thread.status = task_walk_start(task, &listed.thread.start, &scratch);
    listed.thread.thread_pointer = task_thread_pointer(task);
    BPF_CORE_READ_STR_INTO(&listed.thread.comm, task, comm);
    bpf_seq_write(context->meta->seq, &listed, sizeof(listed));
    return 0;
}
