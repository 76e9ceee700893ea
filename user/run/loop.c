#include "run/loop.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "stack/release.h"

#include <sys/resource.h>
#include <unistd.h>

/* A wake-up costs as much as dozens of samples. BPF asks for one when something cannot wait. */
#define IDLE_INTERVAL NS_PER_SECOND

#define MAX_EXTRA_DRAINS 3

enum {
    WAIT_SIGNAL,
    WAIT_RING,
    WAIT_KEYS,
    WAIT_TASK,
    WAIT_FIRST_PROCESS,
};

static void note_ended(struct targets *targets, struct kernel *kernel, struct pollfd *waits)
{
    for (size_t i = 0; i < targets->processes.count; i++) {
        if (waits[i].revents) {
            targets_note_end(targets, kernel, &targets->processes.items[i]);
            waits[i].fd = -1;
        }
    }
}

static void show_progress(u64 elapsed_ns, u64 duration_ns, u64 samples)
{
    if (duration_ns)
        log_progress("recording, %llu of %.0f s, %s samples", elapsed_ns / NS_PER_SECOND,
                     (double)duration_ns / NS_PER_SECOND, units_count(samples).text);
    else
        log_progress("recording, %llu s, %s samples; Ctrl-C ends it", elapsed_ns / NS_PER_SECOND,
                     units_count(samples).text);
}

/* As one among thousands of runnable threads, the tracer would not get to read the ring in time.
 * Its work is the same, only sooner. A priority that the user chose stays. */
static bool raise_priority(void)
{
    return !getpriority(PRIO_PROCESS, 0) && !setpriority(PRIO_PROCESS, 0, PRIO_MIN);
}

enum loop_end loop_run(struct recording *recording, struct loop_task task)
{
    struct targets *targets = &recording->targets;
    struct engine *engine = &recording->engine;
    struct stats_reporter *reporter = recording->reporter;
    u64 duration_ns = recording->config->duration_ns;
    size_t count = WAIT_FIRST_PROCESS + targets->processes.count;
    SCOPED struct pollfd *waits = alloc_zeroed(count * sizeof(*waits));
    u64 start = now_ns(), limit = duration_ns ? duration_ns : UINT64_MAX, next_turn = 0,
        drain_due = 0;
    enum loop_end end = LOOP_DURATION;
    bool is_raised = raise_priority();

    waits[WAIT_SIGNAL] = (struct pollfd){.fd = recording->signal_fd, .events = POLLIN};
    waits[WAIT_RING] = (struct pollfd){.fd = kernel_ring_fd(recording->kernel), .events = POLLIN};
    waits[WAIT_KEYS] = (struct pollfd){.fd = reporter_input(reporter), .events = POLLIN};
    waits[WAIT_TASK].fd = -1;
    for (size_t i = WAIT_FIRST_PROCESS; i < count; i++)
        waits[i] = (struct pollfd){targets->processes.items[i - WAIT_FIRST_PROCESS].fd, POLLIN, 0};

    for (u64 elapsed = 0; elapsed < limit; elapsed = now_ns() - start) {
        if (elapsed >= next_turn) {
            next_turn = elapsed - elapsed % IDLE_INTERVAL + IDLE_INTERVAL;
            /* A command has the terminal, and the line would run into what it prints. */
            if (!targets->is_command && !reporter_is_talking(reporter))
                show_progress(elapsed, duration_ns, engine->totals.samples);
        }

        struct timespec wait = as_timespec(MIN(MIN(next_turn, limit) - elapsed, drain_due));

        ppoll(waits, count, &wait, NULL);
        note_ended(targets, recording->kernel, waits + WAIT_FIRST_PROCESS);
        if (waits[WAIT_SIGNAL].revents || targets_have_ended(targets)) {
            end = waits[WAIT_SIGNAL].revents ? LOOP_SIGNAL : LOOP_TARGETS_ENDED;
            break;
        }
        drain_due = engine_drain(engine);
        /* A reading should come after the ticks that are older than it. */
        for (int i = 0; reporter && engine->is_behind && i < MAX_EXTRA_DRAINS; i++)
            drain_due = engine_drain(engine);
        targets_recover(targets, &recording->model, recording->prober);
        release_idle_files(engine);

        u64 guard_due = overhead_poll(&recording->model.overhead);
        u64 reporter_due = reporter ? reporter_poll(reporter) : IDLE_INTERVAL;
        u64 task_due = task.poll ? task.poll(task.context, &waits[WAIT_TASK]) : IDLE_INTERVAL;

        if (reporter_due == LOOP_QUIT || task_due == LOOP_QUIT ||
            (waits[WAIT_KEYS].revents & (POLLHUP | POLLERR)))
            break;
        drain_due =
            engine->is_behind ? 0 : MIN(MIN(drain_due, guard_due), MIN(reporter_due, task_due));
    }
    if (is_raised)
        setpriority(PRIO_PROCESS, 0, 0);
    return end;
}
