#include "event/vmem/spaces.h"

#include "base/page.h"
#include "base/clock.h"
#include "base/log.h"
#include "model/attachments.h"

/* A call is sent when it ends, and filling in a large mapping can take long. Its successors wait.
 */
#define MAX_WAITING_CALLS 65536
#define FORK_PATIENCE_NS NS_PER_SECOND
#define SNAPSHOT_SHARE 20 /* reading holds up the target's calls, so it takes 1/20 of the time */

static struct space *space_of(struct vmem *vmem, u64 image, u32 pid)
{
    struct space *space = table_put(&vmem->by_image, &image, sizeof(image), NULL);

    if (!space->process) {
        space->process = processes_get(&event_model(&vmem->event)->processes, image, pid);
        space->made_at = now_ns();
        regions_init(&space->regions, &vmem->ledger);
    }
    if (!space->is_live)
        array_push(&vmem->live, space);
    space->is_live = true;
    return space;
}

/* For what no thread of the process did. */
static u32 marker_trace(struct vmem *vmem, const struct space *space, enum marker marker)
{
    return engine_marker_trace(
        vmem->event.shared->engine,
        threads_of_process(&event_model(&vmem->event)->threads, space->process), marker);
}

static u32 trace_of(struct vmem *vmem, const struct space *space, const struct mapping_record *call)
{
    if (call->call == CALL_EXEC)
        return marker_trace(vmem, space, MARKER_EXEC);
    return engine_keyed_trace(
        vmem->event.shared->engine, call->stack,
        threads_get(&event_model(&vmem->event)->threads, &call->thread, NULL));
}

static void settle(struct vmem *vmem, u64 time)
{
    struct footprint *footprint = &vmem->event.shared->footprint;

    ledger_settle(&vmem->ledger);
    for (int series = 0; series < GAUGE_COUNT && vmem->ledger.total.now[SERIES_RESERVED]; series++)
        timeline_record(&footprint->timeline, series, time - MIN(time, footprint->start_ns),
                        vmem->ledger.total.now[series]);
}

static void drop_waiting(struct space *space)
{
    array_for_each (call, &space->waiting)
        free(call->record);
    array_free(&space->waiting);
}

void spaces_release(struct space *space)
{
    regions_clear(&space->regions);
    drop_waiting(space);
    areas_free(&space->snapshot.areas);
    array_free(&space->resident);
    space->is_live = false;
}

static bool matches_counters(struct space *space, const struct mapping_order *order)
{
    u64 offset = order->data_pages * page_size() - space->regions.data_bytes;

    if (!order->total_pages || order->sequence < space->checked_from)
        return true;
    if (!space->has_data_offset)
        space->data_offset = offset;
    space->has_data_offset = true;
    return order->total_pages * page_size() == space->regions.total_bytes &&
           offset == space->data_offset;
}

/* The child's own calls, which may be waiting, are applied after the drain. */
static void seed_child(struct vmem *vmem, const struct space *parent,
                       const struct mapping_record *fork)
{
    struct space *child = space_of(vmem, fork->order.child_image, 0);

    if (child->is_seeded || child->snapshot.areas.all.count || child->process->has_ended)
        return;
    regions_copy(&child->regions, &parent->regions, marker_trace(vmem, child, MARKER_INHERITED));
    child->is_seeded = true;
    child->is_out_of_step = parent->is_out_of_step;
}

/* The snapshot may already show this mremap(), and applying a move twice gives a wrong result. */
static bool is_doubtful_move(const struct space *space, const struct mapping_record *call)
{
    return call->call == CALL_MREMAP && call->result >= 0 &&
           call->order.sequence < space->checked_from;
}

static void apply(struct vmem *vmem, struct space *space, const struct mapping_record *call)
{
    space_note_peaks(space);
    space->applied = call->order.sequence;
    if (!regions_apply(&space->regions, call, trace_of(vmem, space, call)) ||
        !matches_counters(space, &call->order) || is_doubtful_move(space, call)) {
        if (!space->is_out_of_step)
            log_debug("process %u is out of step at its call %lu, of kind %d with result %ld",
                      space->process->pid, space->applied, call->call, call->result);
        space->is_out_of_step = true;
    }
    if (call->call == CALL_FORK && call->order.child_image)
        seed_child(vmem, space, call);
    settle(vmem, call->time);
}

static bool is_next(const struct space *space, u64 sequence)
{
    return space->is_seeded && sequence == space->applied + 1 &&
           (!space->snapshot.areas.all.count || sequence <= space->snapshot.first);
}

/* Applies the waiting calls that are next, and across any gap those up to `forced`. */
static void catch_up(struct vmem *vmem, struct space *space, u64 forced)
{
    struct waiting_call *all = space->waiting.items;
    size_t done = 0;

    for (; done < space->waiting.count &&
           (all[done].sequence <= forced || is_next(space, all[done].sequence));
         done++) {
        apply(vmem, space, all[done].record);
        free(all[done].record);
    }
    space->waiting.count -= done;
    if (done)
        memmove(all, all + done, space->waiting.count * sizeof(*all));
}

static void keep_waiting(struct space *space, const struct mapping_record *call)
{
    size_t place = array_rank(&space->waiting, sequence, call->order.sequence);

    array_reserve(&space->waiting, 1);

    struct waiting_call *all = space->waiting.items;

    memmove(all + place + 1, all + place, (space->waiting.count++ - place) * sizeof(*all));
    all[place] = (struct waiting_call){call->order.sequence, alloc_copy(call, sizeof(*call))};
}

/* The memory of a process that has ended is gone, unless that is where the recording ends. */
static void release_ended(struct vmem *vmem)
{
    size_t kept = 0;
    bool any_runs = false;

    array_for_each (space, &vmem->live)
        any_runs |= (*space)->process->is_named && !(*space)->process->has_ended;
    for (size_t i = 0; i < vmem->live.count; i++) {
        struct space *space = vmem->live.items[i];
        const struct process *process = space->process;

        if (process->has_ended && space->is_seeded) {
            catch_up(vmem, space, 0);
            space->is_out_of_step |= space->waiting.count > 0;
            catch_up(vmem, space, UINT64_MAX);
        }
        if (process->was_replaced ||
            (process->has_ended && (any_runs || process != vmem->last_ended)))
            spaces_release(space);
        else
            vmem->live.items[kept++] = space;
    }
    vmem->live.count = kept;
}

void spaces_on_record(void *vmem, enum record_type type, const void *record, size_t size)
{
    struct mapping_record call = {0};

    if (type != RECORD_MAPPING)
        return;
    memcpy(&call, record, MIN(size, sizeof(call)));

    struct space *space = space_of(vmem, call.thread.image, call.thread.pid);

    space->is_seeded |= call.call == CALL_EXEC;
    if (call.order.sequence <= space->applied)
        return;
    if (is_next(space, call.order.sequence))
        apply(vmem, space, &call);
    else
        keep_waiting(space, &call);
    catch_up(vmem, space, 0);
}

static bool take_snapshot(struct vmem *vmem, struct space *space)
{
    const struct process *process = space->process;
    u64 started = now_ns();
    struct process_state before = kernel_process(event_model(&vmem->event)->kernel, process->pid);
    bool is_read =
        areas_read(process_live_thread((pid_t)process->pid), false, &space->snapshot.areas);
    struct process_state after = kernel_process(event_model(&vmem->event)->kernel, process->pid);

    if (!is_read || after.image != process->image || !process_live_thread((pid_t)process->pid)) {
        areas_free(&space->snapshot.areas);
        return false;
    }
    areas_mark_stacks((pid_t)process->pid, &space->snapshot.areas);
    space->snapshot.first = MAX(before.mapping_sequence, space->applied);
    space->snapshot.last = after.mapping_sequence;
    space->next_snapshot_at = started + (now_ns() - started) * SNAPSHOT_SHARE;

    return true;
}

static void take_name(void *regions, u64 start, u64 end, const char *category)
{
    regions_name(regions, start, end, category);
}

/* A collector may list the pages that it has mapped only when it is done. So the runtimes are asked
 * after each change, once more a while later, and at the end. */
static void ask_runtimes(struct space *space, bool is_last_chance)
{
    const struct process *process = space->process;
    u32 namers = 0;

    for (int runtime = 0; runtime < RUNTIME_COUNT; runtime++)
        namers |= (runtimes[runtime]->name_regions && process_runtime(process, runtime)) << runtime;

    u64 state = hash_mix(space->applied, namers);

    if (!namers || process->has_ended || !space->is_seeded ||
        (space->named_at == state && !is_last_chance && now_ns() < space->next_naming))
        return;
    space->next_naming = space->named_at == state ? UINT64_MAX : now_ns() + NS_PER_SECOND;
    space->named_at = state;
    for (int runtime = 0; runtime < RUNTIME_COUNT; runtime++)
        if (namers >> runtime & 1)
            runtimes[runtime]->name_regions(
                process_runtime(process, runtime),
                &(struct memory){.tid = process_live_thread((pid_t)process->pid)},
                &(struct region_sink){take_name, &space->regions});
}

static void adopt_snapshot(struct vmem *vmem, struct space *space, enum marker marker)
{
    struct snapshot *snapshot = &space->snapshot;

    catch_up(vmem, space, snapshot->first);
    regions_reconcile(&space->regions, &snapshot->areas, marker_trace(vmem, space, marker));
    areas_free(&snapshot->areas);
    space->applied = snapshot->first;
    space->checked_from = snapshot->last + 1;
    space->is_seeded = true;
    space->is_out_of_step = space->has_data_offset = false;
    vmem->resynchronisations += marker != MARKER_BEFORE_ATTACH;
    space->named_at = 0;
    ask_runtimes(space, false);
    settle(vmem, marker == MARKER_BEFORE_ATTACH ? 0 : now_ns());
}

void spaces_on_attach(void *vmem, struct process *process)
{
    if (kernel_process(event_model(vmem)->kernel, process->pid).flags & PROCESS_BORROWS_MEMORY)
        return;

    struct space *space = space_of(vmem, process->image, process->pid);

    if (take_snapshot(vmem, space))
        adopt_snapshot(vmem, space, MARKER_BEFORE_ATTACH);
}

static void note_losses(struct vmem *vmem, struct space *space)
{
    struct process_state state =
        kernel_process(event_model(&vmem->event)->kernel, space->process->pid);

    if (state.image == space->process->image && state.lost_mappings > space->lost) {
        space->lost = state.lost_mappings;
        space->is_out_of_step = true;
    }
    if (space->waiting.count > MAX_WAITING_CALLS ||
        (!space->is_seeded && now_ns() - space->made_at > FORK_PATIENCE_NS))
        space->is_out_of_step = true;
}

void spaces_keep_in_step(struct vmem *vmem, bool is_last_chance)
{
    /* Applying a fork adds to the array. */
    for (size_t i = 0; i < vmem->live.count; i++) {
        struct space *space = vmem->live.items[i];

        if (space->snapshot.areas.all.count)
            adopt_snapshot(vmem, space, MARKER_UNKNOWN_STACK);
        catch_up(vmem, space, 0);
        ask_runtimes(space, is_last_chance);
        note_losses(vmem, space);
        if (space->is_out_of_step && !space->process->has_ended &&
            (is_last_chance || now_ns() >= space->next_snapshot_at))
            take_snapshot(vmem, space);
    }
    release_ended(vmem);
    settle(vmem, 0);
}

void spaces_on_process(void *self, struct process *process, const struct process_record *record)
{
    struct vmem *vmem = self;

    if (record->event == PROCESS_JOIN)
        spaces_on_attach(vmem, process);
    if (record->event == PROCESS_EXEC)
        process = processes_find(&event_model(self)->processes, record->previous_image);
    if (!process || !process->has_ended)
        return;

    struct space *space = table_get(&vmem->by_image, &process->image, sizeof(process->image));

    if (space && record->lost_mappings > space->lost)
        space->is_out_of_step = true;
    if (process->is_named)
        vmem->last_ended = process;
    release_ended(vmem);
}

/* A change that no call of ours explains would else be found only at the next call. A call may be
 * under way, so the size must be wrong twice. */
void spaces_check_size(void *self, const struct process *process, u64 reserved)
{
    struct vmem *vmem = self;
    struct space *space = table_get(&vmem->by_image, &process->image, sizeof(process->image));

    if (!space || !space->is_live)
        return;

    bool is_wrong =
        reserved != space->regions.total_bytes &&
        kernel_process(event_model(&vmem->event)->kernel, process->pid).mapping_sequence ==
            space->applied;

    space->is_out_of_step |= is_wrong && space->suspected_at == space->applied + 1;
    space->suspected_at = is_wrong ? space->applied + 1 : 0;
}
