#include "model/task_labels.h"

#include "base/clock.h"
#include "model/attachments.h"
#include "target/process.h"

#define FIRST_INTERVAL (10 * NS_PER_MS)
#define LONGEST_INTERVAL (NS_PER_SECOND / 2)

/* Each search visits all processes. */
#define PAUSE_FOR_EACH_PROCESS (NS_PER_MS / 10)

static struct runtime_instance *seeker_of(const struct process *process, int runtime)
{
    return runtimes[runtime]->find_tasks ? process_runtime(process, runtime) : NULL;
}

void task_labels_find(struct processes *processes, struct process *process, pid_t tid)
{
    for (int runtime = 0; runtime < RUNTIME_COUNT; runtime++) {
        struct runtime_instance *instance = seeker_of(process, runtime);

        if (instance && runtimes[runtime]->find_tasks(instance, &(struct memory){.tid = tid}))
            attachments_set(processes, process, runtime, instance);
    }
}

static bool may_get_tasks(const struct process *process)
{
    for (int runtime = 0; !process->has_ended && !process->was_replaced && runtime < RUNTIME_COUNT;
         runtime++)
        if (seeker_of(process, runtime))
            return true;
    return false;
}

u64 task_labels_poll(struct processes *processes, bool are_new)
{
    u64 now = now_ns(), soonest = UINT64_MAX;

    if (now < processes->next_task_search)
        return processes->has_new_seekers ? processes->next_task_search - now : UINT64_MAX;
    table_for_each (struct process, process, &processes->by_image) {
        if (!may_get_tasks(process))
            continue;
        if (now >= process->next_task_search) {
            task_labels_find(processes, process, (pid_t)process->pid);
            process->task_search_interval =
                are_new
                    ? MIN(process->task_search_interval * 5 / 4 + FIRST_INTERVAL, LONGEST_INTERVAL)
                    : LONGEST_INTERVAL;
            process->next_task_search = now + process->task_search_interval;
        }
        /* The others wait for a drain that comes anyway. */
        if (process->task_search_interval < LONGEST_INTERVAL)
            soonest = MIN(soonest, process->next_task_search - now);
    }
    processes->has_new_seekers = soonest != UINT64_MAX;

    u64 pause = MAX(FIRST_INTERVAL, table_size(&processes->by_image) * PAUSE_FOR_EACH_PROCESS);

    processes->next_task_search = now + MIN(pause, LONGEST_INTERVAL);
    return MAX(soonest, processes->next_task_search - now);
}
