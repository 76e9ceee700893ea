#include "event/footprint.h"

#include "base/clock.h"
#include "target/memory_use.h"

#define MIN_READING_INTERVAL (20 * NS_PER_MS)

/* Reading /proc takes at most one part in this many of the time, for each kind of reading. */
#define READING_SHARE 200

static void on_attach(void *footprint, struct process *process)
{
    array_push(&((struct footprint *)footprint)->live, process);
}

static void on_process(void *footprint, struct process *process,
                       const struct process_record *record)
{
    if (record->event <= PROCESS_JOIN)
        on_attach(footprint, process);
}

static void take_reading(void *self)
{
    struct footprint *footprint = self;
    const u64 not_its_own = PROCESS_AWAITS_EXEC | PROCESS_BORROWS_MEMORY;
    u64 time = now_ns() - footprint->start_ns, reserved = 0, resident = 0, unseen = 0;
    size_t kept = 0;

    array_for_each (entry, &footprint->live) {
        struct process *process = *entry;
        struct process_state state = kernel_process(footprint->model->kernel, process->pid);
        struct memory_use use;

        if (process->has_ended)
            continue;
        footprint->live.items[kept++] = process;
        if (state.image != process->image || (state.flags & not_its_own) ||
            !memory_use_read(process_live_thread((pid_t)process->pid), &use))
            continue;
        reserved += use.reserved;
        resident += use.resident;
        /* A new peak has come and gone since the last reading. */
        if (process->resident_peak && use.resident_peak > process->resident_peak)
            unseen = MAX(unseen, use.resident_peak - MIN(use.resident, use.resident_peak));
        process->resident_peak = use.resident_peak;
        if (footprint->checker)
            footprint->check_reserved(footprint->checker, process, use.reserved);
    }
    footprint->live.count = kept;
    if (reserved && !footprint->checker)
        timeline_record(&footprint->timeline, SERIES_RESERVED, time, reserved);
    if (unseen)
        timeline_record(&footprint->timeline, SERIES_RESIDENT, time, resident + unseen);
    if (reserved)
        timeline_record(&footprint->timeline, SERIES_RESIDENT, time, resident);
}

u64 footprint_next_reading(const struct footprint *footprint, u64 started)
{
    u64 interval = MIN(MAX(footprint->timeline.step_ns, MIN_READING_INTERVAL), NS_PER_SECOND);

    return now_ns() + MAX(interval, (clock_ns(CLOCK_THREAD_CPUTIME_ID) - started) * READING_SHARE);
}

static u64 read_if_due(void *self)
{
    struct footprint *footprint = self;

    if (now_ns() >= footprint->next_reading) {
        u64 started = clock_ns(CLOCK_THREAD_CPUTIME_ID);

        take_reading(footprint);
        footprint->next_reading = footprint_next_reading(footprint, started);
    }
    return time_until(footprint->next_reading);
}

static void forget_unused(void *self)
{
    struct footprint *footprint = self;

    array_keep_if(&footprint->live, process, !(*process)->is_gone);
}

void footprint_open(struct footprint *footprint, struct model *model)
{
    static const struct subscriber_ops subscription = {.on_attach = on_attach,
                                                       .on_process = on_process,
                                                       .poll = read_if_due,
                                                       .finish = take_reading,
                                                       .forget_unused = forget_unused};

    if (footprint->model)
        return;
    *footprint = (struct footprint){.model = model, .start_ns = now_ns()};
    subscribe(&model->subscribers, &subscription, footprint);
}

void footprint_restart(struct footprint *footprint, u64 time)
{
    footprint->timeline = (struct timeline){0};
    footprint->start_ns = time;
    footprint->next_reading = 0;
}
