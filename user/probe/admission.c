/* Chooses the processes that get probes, where the target has more than the machine can bear.
 *
 * To attach or detach a probe, the kernel visits every process that maps its file, and holds up all
 * forks meanwhile. And each exec on the machine then asks every link of every probe in its files.
 * So the links are few, and the time spent on them is a small share. */
#include "probe/prober_state.h"

#include "base/clock.h"

#define MAX_ADMITTED 32
#define MAX_DETACH_BACKLOG 64 /* in probes */

/* Detaching takes about as long, so this bounds the time to exit as well. */
#define MAX_ATTACH_NS (300 * NS_PER_MS)

#define STALL_SHARE 50
#define MOST_STALL_CREDIT_NS (2 * (s64)MAX_ATTACH_NS)

#define IDLE_BEFORE_EVICTION_NS (2 * NS_PER_SECOND)

/* As many as a small service has, however slow the machine is. */
#define ALWAYS_ADMITTED_AT_START 4

struct load {
    size_t processes;
    size_t uprobes;
    u64 attach_ns;
};

static struct load load_of(const struct prober *prober)
{
    struct load load = {0};

    array_for_each (entry, &prober->probed) {
        load.processes += (*entry)->is_admitted;
        load.attach_ns += (*entry)->attach_ns;
        array_for_each (attached, &(*entry)->attached)
            load.uprobes += attached->links ? attached->plan->uprobes.count : 0;
    }
    return load;
}

void admission_charge(struct prober *prober, u64 ns)
{
    u64 now = now_ns();
    s64 earned = (s64)(now - prober->credited_at) / STALL_SHARE;

    prober->stall_credit_ns = MIN(prober->stall_credit_ns + earned, MOST_STALL_CREDIT_NS) - (s64)ns;
    prober->credited_at = now;
}

static bool can_afford_a_change(struct prober *prober, struct load load)
{
    admission_charge(prober, 0);
    return prober->stall_credit_ns > 0 &&
           kernel_live_uprobes(prober->kernel) <= load.uprobes + MAX_DETACH_BACKLOG;
}

static bool has_room(struct load load)
{
    return load.processes < MAX_ADMITTED && load.attach_ns < MAX_ATTACH_NS;
}

void admission_consider(struct prober *prober, struct probed_process *probed)
{
    struct load load = load_of(prober);

    if ((!prober->start_time && load.processes < ALWAYS_ADMITTED_AT_START) ||
        (probed->is_named && prober->probed.items[0] == probed) ||
        (has_room(load) && can_afford_a_change(prober, load))) {
        probed_admit(prober, probed);
    } else if (!probed->was_left_out) {
        probed->was_left_out = true;
        prober->totals.left_out_processes++;
    }
}

static struct cpu_account account_of(const struct prober *prober,
                                     const struct probed_process *probed)
{
    return target_cpu_of(&prober->overhead->cpu, (pid_t)probed->process->pid);
}

struct candidate {
    struct probed_process *probed;
    u64 recent_ns;
};

struct candidates {
    ARRAY(struct candidate) all;
};

static int busiest_first(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;

    return ORDER(b->recent_ns, a->recent_ns) ?: ORDER(a->probed->since, b->probed->since);
}

static struct candidates list_waiting(const struct prober *prober)
{
    struct candidates waiting = {0};

    array_for_each (entry, &prober->probed)
        if (!(*entry)->is_admitted && (*entry)->attached.count)
            array_push(&waiting.all, {*entry, account_of(prober, *entry).recent_ns});
    array_sort(&waiting.all, busiest_first);
    return waiting;
}

void admission_start(struct prober *prober)
{
    SCOPED struct candidates waiting = list_waiting(prober);

    prober->stall_credit_ns = MOST_STALL_CREDIT_NS;
    prober->credited_at = now_ns();
    array_for_each (candidate, &waiting.all) {
        if (prober->is_detached || prober->totals.has_failed)
            break;
        admission_consider(prober, candidate->probed);
        if (candidate->probed->is_admitted)
            overhead_enforce(prober->overhead);
    }
}

static void evict_one_that_is_idle(struct prober *prober)
{
    struct probed_process *idlest = NULL;
    u64 oldest = now_ns() - IDLE_BEFORE_EVICTION_NS;

    array_for_each (entry, &prober->probed) {
        u64 ran_at = account_of(prober, *entry).ran_at;

        if ((*entry)->is_admitted && ran_at < oldest) {
            idlest = *entry;
            oldest = ran_at;
        }
    }
    if (!idlest)
        return;
    probed_evict(prober, idlest);
    prober->totals.left_out_processes += !idlest->was_left_out;
    idlest->was_left_out = idlest->process->missed_frees = true;
}

/* One at a time, so that the event loop turns in between. */
void admission_poll(struct prober *prober)
{
    SCOPED struct candidates waiting = list_waiting(prober);
    struct load load = load_of(prober);

    if (waiting.all.count && waiting.all.items[0].recent_ns && can_afford_a_change(prober, load)) {
        if (!has_room(load))
            evict_one_that_is_idle(prober);
        if (has_room(load_of(prober)))
            probed_admit(prober, waiting.all.items[0].probed);
    }
}
