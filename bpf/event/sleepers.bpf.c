/* Finds the threads that the scheduler has told nothing of, and takes the stacks of those that are
 * asleep, without waking them.
 *
 * This is loaded as a second copy of the walkers, which reads copies of pages in the tracer's own
 * memory. A walk that lacks one asks for it, and the tracer runs it again. */
#include "event/wall.h"

struct sleeper sleeper;

DEFINE_HASH(page_copies, struct page_key, struct page_copy, MAX_COPIED_PAGES);
DEFINE_ARRAY(wanted_pages, BPF_MAP_TYPE_ARRAY, struct wanted_pages, 1);

GLOBAL u64 sleeper_find_copy(u64 address, u64 size)
{
    struct page_key key = {sleeper.pid, address & -(u64)TARGET_PAGE_SIZE};
    const struct page_copy *copy = key.address ? bpf_map_lookup_elem(&page_copies, &key) : NULL;
    u64 offset = address % TARGET_PAGE_SIZE;
    u32 zero = 0;

    if (copy || !key.address)
        return copy && offset + size <= copy->size ? copy->address + offset : 0;

    struct wanted_pages *wanted = bpf_map_lookup_elem(&wanted_pages, &zero);

    /* After the first, the walk may be following nonsense. */
    if (wanted && !sleeper.has_missed && wanted->count < MAX_WANTED_PAGES) {
        const struct page_key *last = &wanted->pages[(wanted->count - 1) % MAX_WANTED_PAGES].key;

        wanted->is_shared = wanted->count && last->pid == key.pid && last->address == key.address;
        wanted->pages[wanted->count++ % MAX_WANTED_PAGES] = (struct wanted_page){key, sleeper.tid};
    }
    sleeper.has_missed = true;
    return 0;
}

/* One that has run since the search began may have changed the pages that were copied. */
static __always_inline bool is_still_asleep(const struct wall_thread *thread)
{
    return thread->needs_stack && thread->left_cpu_at < wall_control.search_start;
}

static __always_inline void take_stack(struct task_struct *task, struct wall_thread *thread,
                                       struct thread_state *state)
{
    u32 index = capture_claim();
    struct pooled_capture *pooled = bpf_map_lookup_elem(&pooled_captures, &index);

    if (!pooled)
        return;
    sleeper = (struct sleeper){(u64)BPF_CORE_READ(task, mm), task_thread_pointer(task),
                               thread->key.pid, thread->key.tid, false};
    capture_begin(&pooled->capture, &thread->key);
    BPF_CORE_READ_STR_INTO(&pooled->capture.sample.comm, task, comm);
    pooled->capture.sample.flags = SAMPLE_KEYED;
    capture_stacks(&pooled->capture, state, task);

    u64 stack = sleeper.has_missed ? 0 : capture_send_once(&pooled->capture, state);

    if (stack && is_still_asleep(thread)) {
        thread->stack = stack;
        thread->needs_stack = false;
        if (state->awaits_gil && thread->state == WALL_BLOCKED)
            thread->state = WALL_GIL;
    }
    capture_release(pooled);
}

SEC("iter/task")
int find_threads(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct thread_key key;

    if (!task || !task->mm || !target_identify(task, &key))
        return 0;

    struct wall_thread *thread = wall_thread_of(task);
    struct thread_state *state = find_or_add(&threads, &key);

    if (!thread || !state)
        return 0;
    if (!state->comm[0])
        BPF_CORE_READ_STR_INTO(&state->comm, task, comm);
    if (!thread->key.image) {
        /* The field's width differs between kernels. */
        bool is_running = BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);

        thread->key = key;
        thread->needs_stack = !is_running;
        thread->state = is_running ? WALL_RUNNING : task->__state ? WALL_BLOCKED : WALL_RUNNABLE;
    }
    u32 zero = 0;
    const struct wanted_pages *wanted = bpf_map_lookup_elem(&wanted_pages, &zero);

    if (is_still_asleep(thread) && wanted && wanted->count < MAX_WANTED_PAGES && !wanted->is_shared)
        take_stack(task, thread, state);
    return 0;
}
