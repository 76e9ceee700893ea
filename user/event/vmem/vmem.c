#include "event/vmem/vmem.h"

#include "event/vmem/spaces.h"
#include "event/vmem/summary.h"
#include "stack/sweep.h"

static void require(struct features *features)
{
    features->vmem = true;
}

static void open_vmem(void *self)
{
    struct vmem *vmem = self;

    vmem->by_image = TABLE_OF(struct space);
    vmem->by_image.frees_singly = vmem->event.shared->settings->has_periods;
    ledger_init(&vmem->ledger);
    vmem->event.shared->footprint.check_reserved = spaces_check_size;
    vmem->event.shared->footprint.checker = vmem;
}

static void close_vmem(void *self)
{
    struct vmem *vmem = self;

    array_for_each (space, &vmem->live)
        spaces_release(*space);
    array_free(&vmem->live);
    table_free(&vmem->by_image);
    ledger_free(&vmem->ledger);
}

static void read_resident(struct vmem *vmem)
{
    array_for_each (entry, &vmem->live) {
        struct space *space = *entry;
        pid_t pid = (pid_t)space->process->pid;
        u64 resident[MAX_CATEGORIES] = {0};
        struct areas areas = {0};

        /* If it has exited meanwhile, the list is cut short. */
        if (!space->process->has_ended && areas_read(process_live_thread(pid), true, &areas) &&
            process_live_thread(pid)) {
            regions_share_resident(&space->regions, &areas, resident);
            space->resident.count = 0;
            for (u32 id = 0; id < table_count(&vmem->ledger.categories); id++)
                array_push(&space->resident, resident[id]);
            space->resident_time = now_ns();
        }
        areas_free(&areas);
    }
}

static void total_resident(struct vmem *vmem, const struct space *space, u64 end_time)
{
    u64 age = space->resident_time ? end_time - MIN(end_time, space->resident_time) : UINT64_MAX;

    vmem->resident_age_ns = MAX(vmem->resident_age_ns, age);
    for (u32 id = 0; id < space->resident.count; id++) {
        struct category_total *category = table_value(&vmem->ledger.categories, id);

        category->resident += space->resident.items[id];
        vmem->ledger.total.resident += space->resident.items[id];
    }
}

static u64 poll_vmem(void *self)
{
    struct vmem *vmem = self;

    spaces_keep_in_step(vmem, false);
    /* Only the last reading is shown, but a process may exit at any time. */
    if (now_ns() >= vmem->next_resident_reading) {
        u64 started = clock_ns(CLOCK_THREAD_CPUTIME_ID);

        read_resident(vmem);
        vmem->next_resident_reading =
            footprint_next_reading(&vmem->event.shared->footprint, started);
    }
    return UINT64_MAX;
}

static void finish(void *self)
{
    struct vmem *vmem = self;
    u64 end_time = now_ns();

    /* A call that had not ended when recording stopped leaves a gap. */
    array_for_each (space, &vmem->live)
        (*space)->is_out_of_step |= (*space)->waiting.count > 0;
    spaces_keep_in_step(vmem, true);
    spaces_keep_in_step(vmem, false);
    read_resident(vmem);
    array_for_each (space, &vmem->live)
        total_resident(vmem, *space, end_time);
    for (EACH_ID(id, &vmem->by_image))
        vmem->ended_out_of_step +=
            ((struct space *)table_value(&vmem->by_image, id))->is_out_of_step;
}

static void read_vmem(void *self)
{
    struct vmem *vmem = self;
    const struct ledger *ledger = &vmem->ledger;

    table_free(&vmem->event.sums);
    for (EACH_ID(id, &ledger->accounts)) {
        const struct account_key *key = table_key(&ledger->accounts, id, NULL);
        const struct gauge *gauges = table_value(&ledger->accounts, id);
        struct label category = {"category", table_key(&ledger->categories, key->category, NULL)};
        u64 *sums = event_sums(
            self, traces_with_label(&vmem->event.shared->engine->traces, key->trace, category));

        for (int series = 0; series < GAUGE_COUNT; series++) {
            sums[series] += gauges[series].now;
            sums[GAUGE_COUNT + series] += ledger_at_peak(ledger, series, &gauges[series]);
        }
    }
}

bool vmem_process_totals(const struct vmem *vmem, const struct process *process,
                         u64 bytes[MAX_CATEGORIES][GAUGE_COUNT], u64 peaks[GAUGE_COUNT])
{
    struct space *space = table_get(&vmem->by_image, &process->image, sizeof(process->image));

    if (!space || !space->is_live || !space->is_seeded)
        return false;
    space_note_peaks(space);
    regions_total(&space->regions, bytes);
    memcpy(peaks, space->peaks, sizeof(space->peaks));
    return true;
}

/* Peaks start anew with the timeline, from what there is now. */
static void start_period(void *self)
{
    struct ledger *ledger = &((struct vmem *)self)->ledger;
    struct events *events = ((struct event *)self)->shared;

    if (events->footprint.start_ns != events->period.start_ns)
        return;
    for (int series = 0; series < GAUGE_COUNT; series++) {
        ledger->total.peak[series] = ledger->total.now[series];
        ledger->peak_count[series]++;
        if (ledger->total.now[SERIES_RESERVED])
            timeline_record(&events->footprint.timeline, series, 0, ledger->total.now[series]);
    }
}

static bool account_has_bytes(void *ledger, const void *key, void *value)
{
    const struct gauge *gauges = value;
    bool has_bytes = false;

    (void)key;
    for (int series = 0; series < GAUGE_COUNT; series++)
        has_bytes |= gauges[series].now || ledger_at_peak(ledger, series, &gauges[series]);
    return has_bytes;
}

/* Each trace that a region names has bytes in an account. */
static void mark_in_use(void *self, struct sweep *sweep)
{
    struct vmem *vmem = self;
    struct table *accounts = &vmem->ledger.accounts;

    table_sweep(accounts, account_has_bytes, &vmem->ledger);
    for (EACH_ID(id, accounts))
        sweep_keep_trace(sweep, ((const struct account_key *)table_key(accounts, id, NULL))->trace);
    array_for_each (space, &vmem->live) {
        (*space)->process->idle_sweeps = 0;
        array_for_each (call, &(*space)->waiting)
            sweep_keep_key(sweep, call->record->stack);
    }
    if (vmem->last_ended)
        vmem->last_ended->idle_sweeps = 0;
}

static bool keep_space(void *vmem, const void *key, void *value)
{
    const struct space *space = value;

    (void)key;
    ((struct vmem *)vmem)->ended_out_of_step += space->process->is_gone && space->is_out_of_step;
    return !space->process->is_gone;
}

static void forget_unused(void *vmem)
{
    table_sweep(&((struct vmem *)vmem)->by_image, keep_space, vmem);
}

const struct event_ops vmem_event = {
    .name = "vmem",
    .size = sizeof(struct vmem),
    .types = {{"reserved_space", "bytes"},
              {"committed_space", "bytes"},
              {"peak_reserved_space", "bytes"},
              {"peak_committed_space", "bytes"}},
    .default_type = SERIES_COMMITTED,
    .is_memory = true,
    .has_levels = true,
    .tracepoints = (const char *const[]){"on_system_call_end", "on_mappings_unlock", NULL},
    .cost = {.source = COST_VMEM, .least_elapsed_percent = 10},
    .require = require,
    .open = open_vmem,
    .subscription = {.on_attach = spaces_on_attach,
                     .on_process = spaces_on_process,
                     .on_record = spaces_on_record,
                     .poll = poll_vmem,
                     .finish = finish,
                     .mark_in_use = mark_in_use,
                     .forget_unused = forget_unused},
    .read = read_vmem,
    .add_notes = vmem_add_notes,
    .print_tables = vmem_print_tables,
    .print_totals = vmem_print_totals,
    .start_period = start_period,
    .close = close_vmem,
};
