#include "run/advice.h"

#include "base/clock.h"
#include "base/log.h"
#include "run/missing_names.h"
#include "target/members.h"

#include <poll.h>

/* A target that used less than one part in this many of a CPU was all but idle. */
#define IDLE_SHARE 50
#define GLANCE_MS 50

static const struct process *find_survivor(const struct model *model)
{
    table_for_each (const struct process, process, &model->processes.by_image)
        if (!process->has_ended && process_live_thread((pid_t)process->pid))
            return process;
    return NULL;
}

static u64 cpu_of(const struct pids *members, size_t first)
{
    u64 ns = 0;

    for (size_t i = first; i < members->all.count; i++)
        ns += process_cpu_ns(members->all.items[i]);
    return ns;
}

/* The children were not followed, so this goes by the CPU time of those that have ended, and by a
 * glance at the rest. */
static bool has_busy_children(const struct recording *recording)
{
    const struct targets *targets = &recording->targets;
    SCOPED struct pids members = {0};
    u64 reaped_ns = 0;

    array_for_each (watched, &targets->processes) {
        u64 before = target_cpu_of(&recording->model.overhead.cpu, watched->pid).reaped_ns;
        u64 now = watched->fd >= 0 ? process_reaped_cpu_ns(watched->pid) : 0;

        reaped_ns += now - MIN(now, before);
        if (watched->fd >= 0)
            array_push(&members.all, watched->pid);
    }

    size_t own_count = members.all.count;
    bool are_busy = reaped_ns > (recording->end_ns - recording->events.start_ns) / IDLE_SHARE;

    members_add_descendants(&members);
    if (!are_busy && members.all.count > own_count) {
        u64 before = cpu_of(&members, own_count);

        poll(NULL, 0, GLANCE_MS);
        are_busy = cpu_of(&members, own_count) > before + GLANCE_MS * NS_PER_MS / IDLE_SHARE;
    }
    return are_busy;
}

void advice_print(const struct recording *recording)
{
    const struct targets *targets = &recording->targets;
    const struct model *model = &recording->model;
    const struct process *survivor =
        targets->is_command && targets_have_ended(targets) ? find_survivor(model) : NULL;
    const struct event *cpu = events_find(&recording->events, &cpu_event);
    u64 used_ns = recording->events.period.cpu.accounted_ns;
    bool is_idle = used_ns < (recording->end_ns - recording->events.start_ns) / IDLE_SHARE;

    if (survivor)
        log_info("the command has ended, and so has the recording, but its child %u (%s) runs on; "
                 "attach to that with -p %u",
                 survivor->pid, survivor->name, survivor->pid);
    if (survivor || !(recording->config->shown_events & event_bit(&cpu_event)))
        return;
    if (cpu->profile)
        missing_names_advise(cpu->profile);
    if ((is_idle || !recording->engine.totals.ticks) && !targets->follows_children &&
        has_busy_children(recording))
        log_info("the target did little itself, and its children were busy; add --children");
    else if (recording->engine.totals.ticks)
        return;
    else if (!model->main_process->pid)
        log_info("no tick found the target on a CPU, as it had no process");
    else if (is_idle)
        log_info("no tick found the target on a CPU, as its threads slept%s",
                 recording->config->kernel.features.wall ? "" : "; -e wall shows where");
    else
        log_info("no tick found the target on a CPU, which it used for only %s; record for longer, "
                 "or raise -F",
                 units_duration(used_ns).text);
}
