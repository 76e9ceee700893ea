/* The kernel's counts of resident pages come without an address, so this finds it elsewhere: in the
 * fault, or in the arguments of the system call. A program at the end of each system call would be
 * simpler, and would slow the whole machine. */
#include "event/pages.h"

#include "track/cost.h"
#include "track/target.h"

#define HUGE_PAGE_SIZE ((u64)HUGE_PAGE_PAGES * settings.page_size)
#define MAP_FIXED_FLAGS 0x100010

/* The advice to madvise() that takes pages away at once: DONTNEED, REMOVE and DONTNEED_LOCKED. */
#define RELEASING_ADVICE (1ULL << 4 | 1ULL << 9 | 1ULL << 24)

static __always_inline u64 in_whole_pages(u64 size)
{
    return (size + settings.page_size - 1) & -settings.page_size;
}

static __always_inline void send(struct pages_record *record)
{
    record->type = RECORD_PAGES;
    if (!send_record(record, sizeof(*record), false))
        count(lost_page_changes, 1);
}

static __always_inline struct thread_state *current_thread(struct thread_key *key)
{
    return target_identify(bpf_get_current_task_btf(), key) ? target_thread(*key) : NULL;
}

/* The address of the next page that the running system call populates, as it brings pages in by
 * rising address. 0 if the call populates none. */
static __always_inline u64 next_populated(struct task_struct *task, struct page_places *places)
{
    s64 call = task_system_call(task);
    u64 arguments[5];

    system_call_arguments(task_registers(task), arguments);
    if ((call != SYSCALL_MMAP && call != SYSCALL_MADVISE && call != SYSCALL_MLOCK &&
         call != SYSCALL_MLOCK2) ||
        !arguments[1])
        return 0;

    bool is_placed_by_kernel =
        call == SYSCALL_MMAP && !(arguments[3] & MAP_FIXED_FLAGS) && arguments[0] == places->hint;

    return (is_placed_by_kernel && places->chosen ? places->chosen : arguments[0]) +
           places->populated % arguments[1];
}

GLOBAL int pages_send_growth(const struct thread_key *key, struct thread_state *thread,
                             const struct page_sample *sample)
{
    NOT_NULL(key && thread && sample);

    struct task_struct *task = bpf_get_current_task_btf();
    struct process_state *process = target_process(task);
    struct page_places *places = &thread->pages;
    /* The kernel counts a fault at its end. */
    bool is_in_fault = places->faults == task->min_flt + task->maj_flt || sample->is_late;
    u64 address = is_in_fault ? places->fault_address : next_populated(task, places);
    u64 size = sample->size == HUGE_PAGE_SIZE ? HUGE_PAGE_SIZE : settings.page_size;

    if (!is_in_fault)
        places->populated += sample->size;
    if (!sample->weight || !process)
        return 0;
    if (!address) {
        count(unplaced_growth, sample->weight);
        return 0;
    }
    if (address - task->mm->start_brk < task->mm->brk - task->mm->start_brk &&
        address >= process->highest_break)
        process->highest_break = in_whole_pages(task->mm->brk);
    __sync_fetch_and_add(&process->page_samples, 1);
    send(&(struct pages_record){.change = PAGES_GROWN,
                                .image = key->image,
                                .start = address & -size,
                                .size = size,
                                .stack = sample->stack,
                                .weight = sample->weight});
    return 0;
}

GLOBAL int pages_send_release(struct process_state *process, u32 has_grown)
{
    NOT_NULL(process);

    struct task_struct *task = bpf_get_current_task_btf();
    s64 call = task_system_call(task);
    u64 arguments[5];

    system_call_arguments(task_registers(task), arguments);

    u64 start = arguments[0], end = start + arguments[1];

    if (call == SYSCALL_BRK)
        end = process->highest_break;
    else if (call == SYSCALL_MREMAP)
        start += arguments[2];
    else if (call != SYSCALL_MUNMAP &&
             !(call == SYSCALL_MADVISE && arguments[2] < 64 &&
               (RELEASING_ADVICE >> arguments[2] & 1)) &&
             !(call == SYSCALL_MMAP && !has_grown && (arguments[3] & MAP_FIXED_FLAGS)))
        return 0;
    start = in_whole_pages(start);
    end = in_whole_pages(end);

    /* One call changes the counts many times, and only a new sample can make a repeat matter. */
    u64 release = hash_mix(hash_mix(start, end), process->page_samples);

    if (start >= end || !process->page_samples || release == process->last_release)
        return 0;
    process->last_release = release;
    send(&(struct pages_record){
        .change = PAGES_RELEASED, .image = process->image, .start = start, .size = end - start});
    return 0;
}

static __always_inline int note_fault(u64 address)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct thread_key key;
    struct thread_state *thread = current_thread(&key);

    if (thread) {
        thread->pages.fault_address = address;
        thread->pages.faults = task->min_flt + task->maj_flt;
        cost_charge(COST_RSS, clock_now());
    }
    return 0;
}

#if HAS_FAULT_TRACEPOINTS
SEC("tp_btf/page_fault_user")
int BPF_PROG(on_user_fault, unsigned long address)
{
    return note_fault(address);
}

SEC("tp_btf/page_fault_kernel")
int BPF_PROG(on_kernel_fault, unsigned long address)
{
    return note_fault(address);
}
#else
SEC("?perf_event")
int on_fault(struct bpf_perf_event_data *context)
{
    return note_fault(perf_event_address(context));
}
#endif

/* The kernel has found room for a mapping. For huge pages it asks for more, and then aligns. */
SEC("tp_btf/vm_unmapped_area")
int BPF_PROG(on_address_chosen, unsigned long address, struct vm_unmapped_area_info *request)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct process_state *process = target_process(task);
    struct thread_key key;
    struct thread_state *thread = process ? current_thread(&key) : NULL;
    bool is_move = task_system_call(task) == SYSCALL_MREMAP;
    u64 arguments[5], chosen = address;

    if (!process || !thread || chosen >= POINTER_LIMIT)
        return 0;
    system_call_arguments(task_registers(task), arguments);
    if (request->length >= (is_move ? arguments[2] : arguments[1]) + HUGE_PAGE_SIZE)
        chosen = (chosen + HUGE_PAGE_SIZE) & -HUGE_PAGE_SIZE;
    thread->pages.chosen = chosen;
    thread->pages.hint = arguments[0];
    thread->pages.populated = 0;
    if (is_move && process->page_samples) {
        __sync_fetch_and_add(&process->page_samples, 1);
        send(&(struct pages_record){.change = PAGES_MOVED,
                                    .image = key.image,
                                    .start = arguments[0],
                                    .size = in_whole_pages(arguments[1]),
                                    .destination = chosen});
    }
    cost_charge(COST_RSS, clock_now());
    return 0;
}
