#include "event/watch.h"

#include "base/clock.h"
#include "kernel/sweep.h"

#define MIN_READING_INTERVAL (20 * NS_PER_MS)

/* Reading /proc takes at most one part in this many of the time, for each kind of reading. */
#define READING_SHARE 200
#define SWEEP_AFTER_PROCESSES 64

static bool is_wanted(const struct memory_watch *watch)
{
    return watch->features.heap || watch->features.rss || watch->features.vmem;
}

static struct processes *processes_of(const struct memory_watch *watch)
{
    return watch->threads->processes;
}

void memory_watch_init(struct memory_watch *watch, const struct features *features,
                       struct threads *threads, struct stacks *stacks)
{
    *watch = (struct memory_watch){.features = *features, .threads = threads, .stacks = stacks};
    watch->book.accounts = TABLE_OF(struct tally_account);
    vmem_init(&watch->vmem, threads, stacks, &watch->timeline);
}

void memory_watch_free(struct memory_watch *watch)
{
    vmem_free(&watch->vmem);
    array_free(&watch->live);
    table_free(&watch->book.accounts);
}

void memory_watch_add(struct memory_watch *watch, struct process *process)
{
    if (is_wanted(watch))
        array_push(&watch->live, process);
    if (watch->features.vmem &&
        !(kernel_process(threads_kernel(watch->threads), process->pid).flags &
          PROCESS_BORROWS_MEMORY))
        vmem_seed(&watch->vmem, process);
}

void memory_watch_on_event(struct memory_watch *watch, const struct process_record *record)
{
    const struct table *images = &processes_of(watch)->by_image;
    struct process *process = table_get(images, &record->image, sizeof(u64));
    const struct process *ended = record->event == PROCESS_EXEC
                                      ? table_get(images, &record->previous_image, sizeof(u64))
                                      : process;

    if (is_wanted(watch) && (record->event == PROCESS_FORK || record->event == PROCESS_EXEC))
        array_push(&watch->live, process);
    if (record->event == PROCESS_JOIN)
        memory_watch_add(watch, process);
    if (ended && ended->has_ended) {
        watch->ended_since_sweep++;
        vmem_on_process_end(&watch->vmem, ended, record->lost_mappings);
    }
}

static void take_reading(struct memory_watch *watch)
{
    const u64 not_its_own = PROCESS_AWAITS_EXEC | PROCESS_BORROWS_MEMORY;
    u64 time = now_ns() - watch->vmem.start_time, reserved = 0, resident = 0, unseen = 0;
    size_t kept = 0;

    array_for_each (entry, &watch->live) {
        struct process *process = *entry;
        struct process_state state = kernel_process(threads_kernel(watch->threads), process->pid);
        struct memory_use use;

        if (process->has_ended)
            continue;
        watch->live.items[kept++] = process;
        if (state.image != process->image || (state.flags & not_its_own) ||
            !memory_use_read(process_live_thread((pid_t)process->pid), &use))
            continue;
        reserved += use.reserved;
        resident += use.resident;
        /* A new peak has come and gone since the last reading. */
        if (process->resident_peak && use.resident_peak > process->resident_peak)
            unseen = MAX(unseen, use.resident_peak - MIN(use.resident, use.resident_peak));
        process->resident_peak = use.resident_peak;
        vmem_check_size(&watch->vmem, process, use.reserved);
    }
    watch->live.count = kept;
    if (reserved && !watch->features.vmem)
        timeline_record(&watch->timeline, SERIES_RESERVED, time, reserved);
    if (unseen)
        timeline_record(&watch->timeline, SERIES_RESIDENT, time, resident + unseen);
    if (reserved)
        timeline_record(&watch->timeline, SERIES_RESIDENT, time, resident);
}

static bool has_ended(void *processes, u64 image)
{
    const struct process *process =
        table_get(&((struct processes *)processes)->by_image, &image, sizeof(image));

    return process && process->has_ended;
}

/* `started` is by the CPU clock: a reading that only had to wait was no more costly. */
static u64 next_time(const struct memory_watch *watch, u64 started)
{
    u64 interval = MIN(MAX(watch->timeline.step_ns, MIN_READING_INTERVAL), NS_PER_SECOND);

    return now_ns() + MAX(interval, (clock_ns(CLOCK_THREAD_CPUTIME_ID) - started) * READING_SHARE);
}

u64 memory_watch_poll(struct memory_watch *watch)
{
    u64 now = now_ns();

    if (!is_wanted(watch))
        return UINT64_MAX;
    if (now >= watch->next_reading) {
        u64 started = clock_ns(CLOCK_THREAD_CPUTIME_ID);

        take_reading(watch);
        watch->next_reading = next_time(watch, started);
    }
    vmem_after_drain(&watch->vmem);
    /* Only the last is shown, but a process may exit at any time. */
    if ((now = now_ns()) >= watch->next_detailed_reading) {
        u64 started = clock_ns(CLOCK_THREAD_CPUTIME_ID);

        vmem_read_resident(&watch->vmem);
        watch->next_detailed_reading = next_time(watch, started);
    }
    if (watch->features.heap && watch->ended_since_sweep >= SWEEP_AFTER_PROCESSES) {
        kernel_forget_blocks(threads_kernel(watch->threads), has_ended, processes_of(watch));
        watch->ended_since_sweep = 0;
    }
    return watch->next_reading - MIN(now, watch->next_reading);
}

static bool is_in_use(enum tally_value value)
{
    return value == TALLY_INUSE_OBJECTS || value == TALLY_INUSE_BYTES;
}

/* A whole recording shows what each process leaked; a period shows what is there at its end. */
static bool has_live_blocks(const struct memory_watch *watch, const struct process *process)
{
    return watch->saw_frees && !process->was_replaced && !process->missed_frees &&
           (!watch->has_periods || !process->has_ended ||
            (process->is_named && watch->book.is_last_reading));
}

void memory_watch_add_tally(struct memory_watch *watch, u64 key, const struct tally *tally)
{
    struct stacks *stacks = watch->stacks;
    bool is_of_counter = tally->values[TALLY_COUNTED];
    u64 stack = is_of_counter                         ? tally->counted_stack
                : key == tally_key(&tally->thread, 0) ? 0
                                                      : key;
    struct tally_account *account =
        watch->has_periods
            ? tally_book_open(&watch->book, key,
                              !stack || table_get(&stacks->by_key, &stack, sizeof(stack)))
            : NULL;

    if ((watch->has_periods && (!account || !tally->thread.image)) ||
        (is_of_counter && tally->counted_slot != watch->counted_slot))
        return;

    const struct thread *thread = threads_get(watch->threads, &tally->thread, NULL);
    u64 *values = stacks_values(stacks, stacks_by_key(stacks, stack, thread->id));

    for (int i = 0; i < TALLY_COUNT; i++) {
        u64 amount = tally->values[i];

        if (is_in_use(i))
            amount = has_live_blocks(watch, thread->process) && (s64)amount > 0 ? amount : 0;
        else if (account)
            amount = tally_account_add(account, i, amount);
        values[VALUE_FIRST_TALLY + i] += amount;
    }
}

static void add_tally(void *context, u64 key, const void *tally)
{
    struct memory_watch *watch = context;

    memory_watch_add_tally(watch, watch->has_periods ? key_without_bank(key) : key, tally);
}

void memory_watch_give_values(struct memory_watch *watch, bool saw_frees, u8 counted_slot)
{
    if (!features_have_keyed_values(&watch->features))
        return;
    watch->saw_frees = saw_frees;
    watch->counted_slot = counted_slot;
    tally_book_begin_reading(&watch->book);
    for (EACH_ID(id, &watch->stacks->counts))
        memset(stacks_values(watch->stacks, id) + VALUE_FIRST_TALLY, 0, TALLY_COUNT * sizeof(u64));
    kernel_each_tally(threads_kernel(watch->threads), add_tally, watch);
    vmem_give_values(&watch->vmem);
}

void memory_watch_finish(struct memory_watch *watch)
{
    watch->book.is_last_reading = true;
    if (is_wanted(watch))
        take_reading(watch);
    if (watch->features.vmem)
        vmem_finish(&watch->vmem);
}

void memory_watch_restart_peaks(struct memory_watch *watch, u64 time)
{
    watch->timeline = (struct timeline){0};
    watch->next_reading = 0;
    vmem_restart_peaks(&watch->vmem, time);
}

static void sweep_tally(void *context, u64 key, const void *value)
{
    struct memory_watch *watch = context;
    const struct tally *tally = value;
    struct kernel *kernel = threads_kernel(watch->threads);
    bool has_blocks = (tally->values[TALLY_INUSE_OBJECTS] || tally->values[TALLY_INUSE_BYTES]) &&
                      !has_ended(processes_of(watch), tally->thread.image);

    /* Frees reach a tally in either bank. */
    if (!kernel_bank_is_active(kernel, key) && !has_blocks &&
        tally_book_remove(&watch->book, key_without_bank(key), tally))
        kernel_forget_tally(kernel, key);
}

void memory_watch_sweep_tallies(struct memory_watch *watch)
{
    struct kernel *kernel = threads_kernel(watch->threads);

    if (watch->features.heap && watch->ended_since_sweep)
        kernel_forget_blocks(kernel, has_ended, processes_of(watch));
    watch->ended_since_sweep = 0;
    kernel_each_tally(kernel, sweep_tally, watch);
    tally_book_sweep(&watch->book);
}

void memory_watch_forget_gone(struct memory_watch *watch)
{
    array_keep_if(&watch->live, process, !(*process)->is_gone);
    vmem_forget_gone(&watch->vmem);
}
