/* The mappings' part in a recording in periods. See run/reclaim.c. */
#include "event/vmem/vmem_space.h"

struct account_sweep {
    const struct ledger *ledger;
    bool *stack_marks;
};

void vmem_restart_peaks(struct vmem *vmem, u64 time)
{
    vmem->start_time = time;
    for (int series = 0; series < GAUGE_COUNT; series++) {
        vmem->ledger.total.peak[series] = vmem->ledger.total.now[series];
        vmem->ledger.peak_count[series]++;
        if (vmem->ledger.total.now[SERIES_RESERVED])
            timeline_record(vmem->timeline, series, 0, vmem->ledger.total.now[series]);
    }
}

/* Each stack that a region names has bytes in an account. */
static bool keep_account(void *context, const void *key, void *value)
{
    const struct account_sweep *sweep = context;
    const struct gauge *gauges = value;
    bool has_bytes = false;

    for (int series = 0; series < GAUGE_COUNT; series++)
        has_bytes |= gauges[series].now || ledger_at_peak(sweep->ledger, series, &gauges[series]);
    sweep->stack_marks[((const struct account_key *)key)->stack] |= has_bytes;
    return has_bytes;
}

void vmem_sweep_accounts(struct vmem *vmem, bool *stack_marks)
{
    table_sweep(&vmem->ledger.accounts, keep_account,
                &(struct account_sweep){&vmem->ledger, stack_marks});
}

void vmem_each_waiting_stack(const struct vmem *vmem, void (*visit)(void *context, u64 key),
                             void *context)
{
    array_for_each (space, &vmem->live)
        array_for_each (call, &(*space)->waiting)
            visit(context, call->record->stack);
}

bool vmem_holds(const struct vmem *vmem, const struct process *process)
{
    const struct space *space = table_get(&vmem->by_image, &process->image, sizeof(process->image));

    return process == vmem->last_ended || (space && space->is_live);
}

static bool keep_space(void *vmem, const void *key, void *value)
{
    const struct space *space = value;

    (void)key;
    ((struct vmem *)vmem)->ended_out_of_step += space->process->is_gone && space->is_out_of_step;
    return !space->process->is_gone;
}

void vmem_forget_gone(struct vmem *vmem)
{
    table_sweep(&vmem->by_image, keep_space, vmem);
}
