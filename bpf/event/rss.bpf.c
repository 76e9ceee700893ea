/* Charges growth of resident memory to the stack that caused it. A fault does not say how much it
 * brought in (nothing, a page, its neighbours or a huge page), so this watches the kernel's counts.
 *
 * From 6.2 each count is a shared part and a part for each CPU, which is moved to the shared one
 * when it grows large. The tracepoint fires after each change, and does not give its size. In 6.1
 * the small part is the thread's, and the tracepoint fires only when it is moved: each 64 faults.
 */
#include "event/pages.h"
#include "track/cost.h"
#include "track/current_stack.h"
#include "track/sampler.h"
#include "track/target.h"
#include "track/bank.h"

/* At the usual budget. This bounds the error of a stack's figure, whatever the stacks cost. */
#define USUAL_MAX_GAP (512 * 1024)

/* Linux 6.1's count of a thread's faults is above this only while a fault moves its part. */
#define MAX_UNMOVED_FAULTS 65

struct mm_struct___6_2 {
    struct percpu_counter rss_stat[PAGE_KIND_COUNT];
} __attribute__((preserve_access_index));

struct cpu_key {
    u64 image;
    u64 cpu;
};

struct cpu_part {
    u64 address;
    s64 pages;
    s64 overcounted;
};

struct cpu_parts {
    struct cpu_part of[PAGE_KIND_COUNT];
};

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1); /* set before loading */
    __type(key, struct cpu_key);
    __type(value, struct cpu_parts);
} cpu_parts SEC(".maps");

static __always_inline bool counts_are_per_cpu(void)
{
    return !bpf_core_type_exists(struct mm_rss_stat);
}

static __always_inline struct percpu_counter *counter_of(struct mm_struct *mm, u64 kind)
{
    return (void *)mm + bpf_core_field_offset(struct mm_struct___6_2, rss_stat) +
           kind * bpf_core_type_size(struct percpu_counter);
}

/* What turns a per-CPU pointer into this CPU's address, learned from a map of our own. */
static __always_inline u64 cpu_offset(void)
{
    const void *pointers[] = {&counters, LOOKUP(counters, 0)};
    u64 numbers[2], shared = 0;

    /* Through a copy, which the verifier no longer takes for pointers. */
    bpf_probe_read_kernel(numbers, sizeof(numbers), pointers);
    bpf_probe_read_kernel(&shared, sizeof(shared),
                          (void *)numbers[0] + bpf_core_field_offset(struct bpf_array, pptrs));
    return numbers[1] - shared;
}

/* How much the shared part has changed. 0 the first time. */
static __always_inline s64 shared_change(struct process_state *process, u64 kind, s64 pages)
{
    u64 before = __sync_lock_test_and_set(&process->resident_pages[kind], pages + 1);

    return before ? pages + 1 - (s64)before : 0;
}

static __always_inline s64 change_on_this_cpu(struct mm_struct *mm, struct process_state *process,
                                              u64 kind, bool is_fault)
{
    struct cpu_key key = {process->image, bpf_get_smp_processor_id()};
    struct cpu_parts *parts = find_or_add(&cpu_parts, &key);
    struct percpu_counter *counter = counter_of(mm, kind);
    s32 pages = 0;

    if (!parts)
        return 0;

    struct cpu_part *part = &parts->of[kind];
    bool is_new = !part->address;

    if (is_new)
        part->address = (u64)BPF_CORE_READ(counter, counters) + cpu_offset();
    bpf_probe_read_kernel(&pages, sizeof(pages), (const void *)part->address);

    s64 change = is_new ? is_fault : pages - part->pages;

    if (!pages || !process->resident_pages[kind]) {
        s64 moved = shared_change(process, kind, BPF_CORE_READ(counter, count));

        /* Another CPU moved its part at the same moment, and took ours for growth. */
        if (is_fault && !moved && change < -1)
            part->overcounted -= change + 1;
        change += moved;
    }
    part->pages = pages;
    if (change > 0 && part->overcounted) {
        part->overcounted--;
        change--;
    }
    return change;
}

/* In 6.1 unmapping moves the thread's part too, and that stack has touched nothing. */
static __always_inline bool is_releasing(s64 call)
{
    return call == SYSCALL_MUNMAP || call == SYSCALL_BRK || call == SYSCALL_MADVISE ||
           call == SYSCALL_MREMAP || call == SYSCALL_EXIT || call == SYSCALL_EXIT_GROUP;
}

/* For 6.1. Two threads can get here in another order than they changed the shared part, and one's
 * release would then come back as growth. A thread's part is exact: it is cleared after this. */
static __always_inline s64 change_in_this_thread(struct task_struct *task, u64 kind, s64 call,
                                                 s64 shared)
{
    struct task_rss_stat own = {0};

    if (!bpf_core_field_exists(task->rss_stat))
        return shared;
    BPF_CORE_READ_INTO(&own, task, rss_stat);
    if (own.events > MAX_UNMOVED_FAULTS || (is_releasing(call) && shared != HUGE_PAGE_PAGES))
        return own.count[kind];
    return shared < HUGE_PAGE_PAGES ? shared : HUGE_PAGE_PAGES;
}

/* In pages. Global, or its locals would take stack from the walk. */
GLOBAL s64 rss_change(u64 mm, struct process_state *process, u64 kind, s64 call, s64 shared_pages)
{
    NOT_NULL(process);
    opaque(kind);
    if (kind >= PAGE_KIND_COUNT)
        return 0;
    if (counts_are_per_cpu())
        return change_on_this_cpu((struct mm_struct *)mm, process, kind, call < 0);
    return change_in_this_thread(bpf_get_current_task_btf(), kind, call,
                                 shared_change(process, kind, shared_pages));
}

/* The growth that one stack stands for; 0 while each fault gets its own. */
GLOBAL u64 rss_gap(u64 now)
{
    u64 gap = cost_stack_gap(COST_RSS, now, settings.page_size);
    u64 most = USUAL_MAX_GAP / USUAL_STACK_DIVISOR * cost_control.stack_divisor[COST_RSS];

    return gap < most ? gap : most;
}

static __always_inline u64 count_faults(struct task_struct *task, struct fault_pacing *pacing,
                                        u64 pages)
{
    if (counts_are_per_cpu())
        return 1;

    u64 before = pacing->kernel_faults;

    pacing->kernel_faults = task->min_flt + task->maj_flt;
    return before && pacing->kernel_faults - before <= pages ? pacing->kernel_faults - before ?: 1
                                                             : 1;
}

/* Global, or its keys would take stack from the walk. */
GLOBAL int rss_add_sample(const struct thread_key *key, struct thread_state *thread,
                          const struct page_sample *sample, u64 faults)
{
    NOT_NULL(key && thread && sample);
    pages_send_growth(key, thread, sample);

    struct tally *tally =
        sample->weight ? tally_of(key, in_active_bank(tally_key(key, sample->stack))) : NULL;

    if (tally) {
        tally->values[TALLY_FAULTS] += sampler_count(sample->weight * faults, sample->size);
        tally->values[TALLY_RESIDENT_GROWTH] += sample->weight;
    }
    return 0;
}

static __always_inline void charge_growth(struct task_struct *task, struct process_state *process,
                                          u64 pages, u64 now)
{
    struct thread_key key = target_key(task, process);
    struct thread_state *thread = target_thread(key);

    if (!thread)
        return;

    struct fault_pacing *pacing = &thread->faults;
    u64 size = pages * settings.page_size, faults = count_faults(task, pacing, pages);
    u64 weight = sampler_weigh(&pacing->sampler, size, rss_gap(now));

    thread->counts[THREAD_FAULTS] += faults;
    thread->counts[THREAD_RESIDENT_GROWTH] += size;

    bool is_late = !counts_are_per_cpu() && is_releasing(task_system_call(task)) &&
                   (s64)pages != HUGE_PAGE_PAGES;

    if (weight && (!is_late || !pacing->last_stack)) {
        pacing->last_stack = keyed_stack_take(&key, thread, 0);
        cost_charge_stack(COST_RSS, now);
        count(fault_samples, 1);
    }
    rss_add_sample(&key, thread, &(struct page_sample){size, weight, pacing->last_stack, is_late},
                   faults);
}

SEC("tp_btf/rss_stat")
int BPF_PROG(on_resident_change, struct mm_struct *mm, int given_kind)
{
    struct task_struct *task = bpf_get_current_task_btf(), *user = task;
    u64 kind = (u32)given_kind % PAGE_KIND_COUNT;

    /* What others do to the target, as reclaim does, is followed and charged to no one. */
    if (task->mm != mm) {
        if (!bpf_core_field_exists(mm->owner) || !(user = mm->owner))
            return 0;
    }

    struct process_state *process = target_process(user);

    if (!process || kind == PAGES_SWAPPED || user->mm != mm ||
        (process->flags & PROCESS_BORROWS_MEMORY))
        return 0;

    u64 start = clock_now();
    s64 call = task_system_call(task);
    s64 pages = rss_change((u64)BPF_CORE_READ(user, mm), process, kind, call,
                           counts_are_per_cpu() ? 0 : (s64)ctx[2]);

    if (task->mm != mm)
        return 0;
    if (pages > 0)
        charge_growth(task, process, pages, start);
    if (call >= 0)
        pages_send_release(process, pages > 0);
    cost_charge(COST_RSS, start);
    return 0;
}
