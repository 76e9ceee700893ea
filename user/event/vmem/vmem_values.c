/* What the model of the address spaces tells: values for stacks, and totals by category. */
#include "base/clock.h"
#include "event/vmem/vmem_space.h"

void vmem_read_resident(struct vmem *vmem)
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

void vmem_total_resident(struct vmem *vmem, u64 end_time)
{
    vmem_read_resident(vmem);
    array_for_each (space, &vmem->live)
        total_resident(vmem, *space, end_time);
}

static void give_values(struct vmem *vmem, u32 account)
{
    const struct account_key *key = table_key(&vmem->ledger.accounts, account, NULL);
    const struct gauge *gauges = table_value(&vmem->ledger.accounts, account);
    size_t frame_count;
    struct stack_place place = stacks_get(vmem->stacks, key->stack, &frame_count)->place;

    place.category = key->category + 1;

    u64 *values = stacks_values(
        vmem->stacks, stacks_extend(vmem->stacks, place, NULL, 0, key->stack, WALK_COMPLETE));

    for (int series = 0; series < GAUGE_COUNT; series++) {
        values[VALUE_RESERVED + series] = gauges[series].now;
        values[VALUE_PEAK_RESERVED + series] =
            ledger_at_peak(&vmem->ledger, series, &gauges[series]);
    }
}

void vmem_give_values(struct vmem *vmem)
{
    for (u32 account = 0; account < table_count(&vmem->ledger.accounts); account++)
        give_values(vmem, account);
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
