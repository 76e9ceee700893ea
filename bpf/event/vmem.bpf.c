/* Reports each change of the target's mappings.
 *
 * Calls of two threads can end in another order than they took effect in. So a call gets its number
 * when it lets go of the lock on the mappings, which it still holds then, and is sent when it ends
 * and its result is known. User space puts them back in order. */
#include "track/cost.h"
#include "track/current_stack.h"
#include "track/target.h"

#define PR_SET_VMA 0x53564d41
#define MAX_EXEC_STEPS 4096
#define SMALL_CHANGE (64 * 1024)

struct mapping_work {
    struct mapping_record record;
    struct mapping_info area;
    struct mapping_scratch scratch;
    u64 cursor;
};

/* These programs can be preempted, and the stack has no room. */
struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct mapping_work);
} mapping_work SEC(".maps");

static __always_inline enum mapping_call call_of(s64 number)
{
    switch (number) {
    case SYSCALL_MMAP:
        return CALL_MMAP;
    case SYSCALL_MUNMAP:
        return CALL_MUNMAP;
    case SYSCALL_MREMAP:
        return CALL_MREMAP;
    case SYSCALL_MPROTECT:
    case SYSCALL_PKEY_MPROTECT:
        return CALL_MPROTECT;
    case SYSCALL_BRK:
        return CALL_BRK;
    case SYSCALL_SHMAT:
        return CALL_SHMAT;
    case SYSCALL_SHMDT:
        return CALL_SHMDT;
    case SYSCALL_PRCTL:
        return CALL_NAME;
    case SYSCALL_CLONE:
    case SYSCALL_CLONE3:
    case SYSCALL_FORK:
        return CALL_FORK;
    case SYSCALL_EXECVE:
    case SYSCALL_EXECVEAT:
        return CALL_EXEC;
    default:
        return CALL_NONE;
    }
}

static __always_inline struct process_state *own_memory_user(struct task_struct *task)
{
    struct process_state *process = target_process(task);

    return process && !(process->flags & PROCESS_BORROWS_MEMORY) ? process : NULL;
}

static __always_inline u64 next_sequence(struct process_state *process)
{
    return __sync_fetch_and_add(&process->mapping_sequence, 1) + 1;
}

static __always_inline struct mapping_order take_order(struct process_state *process,
                                                       struct mm_struct *mm)
{
    process->stack_pages = mm->stack_vm;
    return (struct mapping_order){next_sequence(process), mm->total_vm, mm->data_vm, mm->brk, 0};
}

static __always_inline void count_loss(struct process_state *process)
{
    __sync_fetch_and_add(&process->lost_mappings, 1);
    count(lost_mappings, 1);
}

/* Null, and counted as a loss, if there is no memory for it. */
static __always_inline struct mapping_work *
begin(struct task_struct *task, struct process_state *process, enum mapping_call call)
{
    struct mapping_work *work =
        bpf_task_storage_get(&mapping_work, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);

    if (!work) {
        count_loss(process);
        return NULL;
    }
    work->record.type = RECORD_MAPPING;
    work->record.call = call;
    work->record.thread = target_key(task, process);
    work->record.time = clock_now();
    work->record.stack = work->record.result = 0;
    work->record.order = (struct mapping_order){0};
    return work;
}

static __always_inline void send(struct mapping_work *work, struct process_state *process)
{
    u64 size = sizeof(work->record) - (work->record.call == CALL_NAME ? 0 : MAPPING_NAME_SIZE);

    if (!send_record(&work->record, size, false))
        count_loss(process);
}

/* Over its budget, only ever larger changes get a stack. */
static __always_inline void take_stack(struct mapping_work *work, struct thread_state *thread,
                                       u64 size)
{
    if (size < cost_stack_gap(COST_VMEM, work->record.time, SMALL_CHANGE)) {
        count(unaffordable_stacks, 1);
        return;
    }
    work->record.stack = keyed_stack_take(&work->record.thread, thread, 0);
    cost_charge_stack(COST_VMEM, work->record.time);
}

/* Makes the mapping at an address the record's arguments. Returns 0 if there is none. */
GLOBAL int vmem_describe(struct mapping_work *work, u64 address)
{
    if (!work || !mapping_find(address, &work->area, &work->scratch))
        return 0;
    work->record.arguments[0] = work->area.start;
    work->record.arguments[1] = work->area.end;
    work->record.arguments[2] = work->area.flags;
    return 1;
}

static __always_inline u64 uprobe_area(struct mm_struct *mm)
{
    return settings.features.has_probes ? mm->uprobes_state.xol_area->vaddr : 0;
}

static __always_inline void report_implied(struct task_struct *task, struct process_state *process,
                                           struct mm_struct *mm)
{
    struct mapping_work *work = begin(task, process, CALL_IMPLIED);
    u64 area = uprobe_area(mm);

    if (!work)
        return;
    if (area != process->uprobe_area) {
        process->uprobe_area = area;
        if (!vmem_describe(work, area))
            return;
    } else if (!(vmem_describe(work, registers_stack_pointer(task_registers(task))) &&
                 (work->area.flags & AREA_GROWS)) &&
               !vmem_describe(work, mm->start_stack)) {
        return;
    }
    /* A reader may get here while another thread finishes an unmap, so the counters are unsure. */
    process->stack_pages = mm->stack_vm;
    work->record.order.sequence = next_sequence(process);
    take_stack(work, target_thread(work->record.thread), 0);
    send(work, process);
}

SEC("tp_btf/mmap_lock_released")
int BPF_PROG(on_mappings_unlock, struct mm_struct *mm)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct process_state *process = task->mm == mm ? own_memory_user(task) : NULL;

    if (!process)
        return 0;

    u64 start = clock_now();
    enum mapping_call call =
        task_system_call_is_running(task) ? call_of(task_system_call(task)) : CALL_NONE;

    if (call == CALL_NONE) {
        if (mm->stack_vm > process->stack_pages || uprobe_area(mm) != process->uprobe_area)
            report_implied(task, process, mm);
    } else if (call != CALL_EXEC && call != CALL_NAME) {
        struct thread_state *thread = target_thread(target_key(task, process));

        /* A call may take the lock again, to fill in the pages. */
        if (thread && !thread->mapping_call.sequence)
            thread->mapping_call = take_order(process, mm);
        else if (!thread)
            count_loss(process);
    }
    cost_charge(COST_VMEM, start);
    return 0;
}

struct listing {
    struct mapping_work *work;
    struct process_state *process;
};

static long report_next_area(u32 turn, struct listing *listing)
{
    struct mapping_work *work = listing->work;

    if (vmem_describe(work, work->cursor)) {
        work->record.order.sequence = next_sequence(listing->process);
        send(work, listing->process);
    }
    work->cursor = work->scratch.slot_end + 1;
    return !work->cursor;
}

/* The program may be gone before user space could read what it began with. */
static __always_inline void report_program(struct mapping_work *work, struct process_state *process,
                                           struct mm_struct *mm)
{
    struct listing listing = {work, process};

    work->cursor = 0;
    work->record.order.program_break = mm->brk;
    process->stack_pages = mm->stack_vm;
    bpf_loop(MAX_EXEC_STEPS, report_next_area, &listing, 0);
}

static __always_inline void report_name(struct mapping_work *work, struct process_state *process)
{
    bpf_probe_read_user_str(work->record.name, MAPPING_NAME_SIZE,
                            (const void *)work->record.arguments[4]);
    work->record.order.sequence = next_sequence(process);
    send(work, process);
}

static __always_inline bool wants_stack(const struct mapping_record *record)
{
    if (record->call == CALL_MPROTECT) /* one that fails may have done a part */
        return record->arguments[2] != 0;
    return record->result >= 0 && record->call != CALL_MUNMAP && record->call != CALL_SHMDT &&
           record->call != CALL_FORK;
}

static __always_inline u64 size_of_change(const struct mapping_record *record)
{
    if (record->call == CALL_BRK)
        return 0;
    return record->arguments[record->call == CALL_MREMAP ? 2 : record->call == CALL_SHMAT ? 3 : 1];
}

static __always_inline void report_call(struct task_struct *task, struct process_state *process,
                                        const struct pt_regs *regs, enum mapping_call call,
                                        long result)
{
    struct thread_state *thread = LOOKUP(threads, target_key(task, process));
    bool is_ordered = thread && thread->mapping_call.sequence;
    struct mapping_work *work =
        is_ordered || call == CALL_EXEC || call == CALL_NAME ? begin(task, process, call) : NULL;

    if (is_ordered) {
        if (work)
            work->record.order = thread->mapping_call;
        thread->mapping_call.sequence = 0;
        thread->counts[THREAD_MAPPING_CALLS] += call != CALL_FORK;
    }
    if (!work)
        return;
    work->record.result = result;
    system_call_arguments(regs, work->record.arguments);
    if (call == CALL_EXEC) {
        report_program(work, process, task->mm);
    } else if (call == CALL_NAME) {
        report_name(work, process);
    } else {
        if (call == CALL_BRK)
            work->record.arguments[0] = task->mm->start_brk;
        if (call == CALL_SHMAT)
            work->record.arguments[3] =
                mapping_find(result, &work->area, &work->scratch) ? work->area.end - result : 0;
        if (wants_stack(&work->record))
            take_stack(work, thread, size_of_change(&work->record));
        send(work, process);
    }
}

SEC("tp_btf/sys_exit")
int BPF_PROG(on_system_call_end, struct pt_regs *regs, long result)
{
    enum mapping_call call = call_of(registers_system_call(regs));

    cost_count_system_call(COST_VMEM);
    if (call == CALL_NONE || (call == CALL_EXEC && result) ||
        (call == CALL_NAME && (u32)system_call_first_argument(regs) != PR_SET_VMA))
        return 0;

    struct task_struct *task = bpf_get_current_task_btf();
    struct process_state *process = own_memory_user(task);

    if (!process)
        return 0;

    u64 start = clock_now();

    report_call(task, process, regs, call, result);
    cost_charge(COST_VMEM, start);
    return 0;
}
