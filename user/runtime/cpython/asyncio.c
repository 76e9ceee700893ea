/* asyncio's tasks: where they are listed, their names, and which waits for which. */
#include "runtime/cpython/tasks.h"

#define MAX_CALLBACKS 8
#define MAX_CAPTURED 16
#define CALLBACK_WORDS 10 /* that hold a function's closure, or a partial call's arguments */
#define MODULE_STATE_WORDS 64

/* The words of objects, after their header. */
enum {
    MODULE_STATE = 2,
    FUTURE_CALLBACK = 1,
    FUTURE_MORE_CALLBACKS = 3,
    METHOD_SELF = 1,
    SET_MASK = 2,
    SET_ENTRIES = 3,
    LIST_ITEMS = 1,
};

/* From 3.14 the module describes itself, and its state points at this. */
struct asyncio_offsets {
    u64 task_size, task_name, task_awaited_by, task_is_task, task_awaited_by_is_set;
    u64 task_coroutine, task_node;
    u64 interpreter_size, interpreter_tasks;
    u64 thread_size, thread_loop, thread_task, thread_tasks;
};

struct listing {
    struct task_reader *reader;
    ARRAY(u64) tasks;
    struct table waiting;   /* the task that awaits each future */
    struct table callbacks; /* the task that each will wake, or 0 */
    bool is_whole;
};

static bool find_own_offsets(const struct task_reader *reader, u64 module, u64 task_size,
                             struct cpython_tasks *tasks)
{
    struct asyncio_offsets own;

    /* 3.15 has one field less before the state. */
    for (u64 i = 0; i < 2ULL * MODULE_STATE_WORDS; i++) {
        u64 state = task_field(reader, module, MODULE_STATE - i / MODULE_STATE_WORDS);

        if (!memory_read(reader->heap.memory,
                         task_word(reader, state + i % MODULE_STATE_WORDS * WORD), &own,
                         sizeof(own)) ||
            own.task_size != task_size || own.task_name != own.task_coroutine + WORD ||
            own.task_node >= task_size || own.thread_tasks >= own.thread_size)
            continue;
        tasks->task_coroutine = own.task_coroutine;
        tasks->task_node = own.task_node;
        tasks->thread_task = own.thread_task;
        tasks->thread_tasks = own.thread_tasks;
        return true;
    }
    return false;
}

bool asyncio_find(struct task_reader *reader, u64 module, struct cpython_tasks *tasks)
{
    const struct cpython_heap *heap = &reader->heap;
    u8 minor = heap->layout->minor;
    u64 type = cpython_attribute(heap, module, "Task");
    u64 size = type ? cpython_read_shape(heap, type).basic_size : 0;

    tasks->object_size = heap->layout->object_size;
    tasks->type_flags = heap->layout->type_flags;
    tasks->dict_keys = heap->layout->dict_keys;
    tasks->coroutine_frame = cpython_generator_frame(heap->layout);
    if (!type || minor >= 14)
        return type && find_own_offsets(reader, module, size, tasks);
    tasks->all = cpython_attribute(heap, module, minor >= 12 ? "_scheduled_tasks" : "_all_tasks");
    tasks->running = cpython_attribute(heap, module, "_current_tasks");
    /* Patch releases have added fields to a future, but none to the end of a task. */
    if (tasks->all && tasks->running)
        tasks->task_coroutine = size - (minor <= 10 ? 32 : minor <= 12 ? 40 : 24);
    return tasks->task_coroutine;
}

static void list_weak_set(struct listing *listing, u64 weak_set)
{
    const struct task_reader *reader = listing->reader;
    u64 set = cpython_attribute(&reader->heap, weak_set, "data");
    u64 entries = task_field(reader, set, SET_ENTRIES),
        slots = task_field(reader, set, SET_MASK) + 1;
    u64 slot = 0;

    for (; set && slot < MIN(slots, 8ULL * MAX_TASKS) && listing->tasks.count < MAX_TASKS; slot++) {
        u64 reference = task_word(reader, entries + 2 * slot * WORD);

        /* A removed entry has the hash -1. */
        if (reference && ~task_word(reader, entries + (2 * slot + 1) * WORD))
            array_push(&listing->tasks, task_field(reader, reference, 0));
    }
    listing->is_whole &= slot == slots;
}

/* A ring. Where it has changed under the reading, the rest is read from its other end. */
static bool list_ring(struct listing *listing, u64 head)
{
    const struct task_reader *reader = listing->reader;
    SCOPED_TABLE struct table seen = {0};
    bool is_new = true;

    for (u64 link = 0; link <= WORD; link += WORD) {
        for (u64 at = head, next; listing->tasks.count < MAX_TASKS; at = next) {
            next = task_word(reader, at + link);
            if (next == head)
                return true;
            if (!next || task_word(reader, next + WORD - link) != at)
                break;
            table_intern(&seen, &next, sizeof(next), &is_new);
            if (!is_new)
                return link;
            array_push(&listing->tasks, next - reader->config->tasks.task_node);
        }
    }
    return false;
}

static void list_threads(struct listing *listing)
{
    const struct task_reader *reader = listing->reader;
    const struct cpython_config *config = reader->config;
    u64 thread = task_word(reader, reader->interpreter + config->offsets.interpreter_threads);

    for (int i = 0; thread && i < MAX_THREAD_STATES; i++) {
        size_t before = listing->tasks.count;
        bool is_whole = false;

        for (int tries = 3; !is_whole && tries--;) {
            listing->tasks.count = before;
            is_whole = list_ring(listing, thread + config->tasks.thread_tasks);
            if (!is_whole)
                page_cache_forget(reader->heap.memory->cache);
        }
        listing->is_whole &= is_whole;
        thread = task_word(reader, thread + config->offsets.thread_next);
    }
}

static u64 task_waiting_for(const struct listing *listing, u64 future)
{
    const u64 *task = future ? table_get(&listing->waiting, &future, sizeof(future)) : NULL;

    return task ? *task : 0;
}

static u64 tuple_item(const struct task_reader *reader, u64 tuple, u64 index)
{
    /* From 3.14 a tuple keeps its hash before its items. */
    return task_field(reader, tuple, (reader->heap.layout->minor >= 14 ? 2 : 1) + index);
}

/* gather(), wait(), wait_for() and shield() wait on a future that the callback has captured. A
 * task group waits on one of its own, and only once its block has ended. */
static u64 find_woken(struct listing *listing, u64 callback)
{
    struct task_reader *reader = listing->reader;
    enum task_part part = task_part_of(reader, callback);
    u64 woken = 0;

    if (part == PART_METHOD)
        return task_waiting_for(
            listing, cpython_attribute(&reader->heap, task_field(reader, callback, METHOD_SELF),
                                       "_on_completed_fut"));
    for (u64 word = 0; part == PART_FUNCTION && word < CALLBACK_WORDS && !woken; word++) {
        u64 tuple = task_field(reader, callback, word);
        u64 count = task_part_of(reader, tuple) == PART_TUPLE ? task_field(reader, tuple, 0) : 0;

        for (u64 i = 0; i < MIN(count, MAX_CAPTURED) && !woken; i++) {
            u64 item = tuple_item(reader, tuple, i);

            if (task_part_of(reader, item) == PART_CELL)
                item = task_field(reader, item, 0);
            /* shield() also captures the task itself. */
            woken = item == reader->task.id ? 0 : task_waiting_for(listing, item);
        }
    }
    return woken;
}

static u64 task_woken_by(struct listing *listing, u64 callback)
{
    bool is_new;
    u64 *task = table_put(&listing->callbacks, &callback, sizeof(callback), &is_new);

    if (is_new)
        *task = find_woken(listing, callback);
    return *task;
}

static u64 find_parent(struct listing *listing, u64 task)
{
    const struct task_reader *reader = listing->reader;
    u64 more = task_field(reader, task, FUTURE_MORE_CALLBACKS);
    u64 count = more ? MIN(task_field(reader, more, 0), MAX_CALLBACKS) : 0;
    u64 parent = task_waiting_for(listing, task)
                     ?: task_woken_by(listing, task_field(reader, task, FUTURE_CALLBACK));

    for (u64 i = 0; i < count && !parent; i++) {
        u64 pair = task_word(reader, task_field(reader, more, LIST_ITEMS) + i * WORD);

        parent = task_woken_by(listing, tuple_item(reader, pair, 0));
    }
    return parent;
}

/* A future that is done has handed its callbacks to the loop. */
static u64 pending_future_of(struct task_reader *reader, u64 task)
{
    u64 future = task_word(reader, task + reader->config->tasks.task_coroutine - WORD);

    if (!future || task_part_of(reader, future) != PART_FUTURE)
        return future;

    u64 more = task_field(reader, future, FUTURE_MORE_CALLBACKS);

    return task_field(reader, future, FUTURE_CALLBACK) || (more && task_field(reader, more, 0))
               ? future
               : 0;
}

static void read_name(struct task_reader *reader, u64 name)
{
    /* From 3.12 it is only a number until the program asks for it. */
    if (task_part_of(reader, name) == PART_INTEGER)
        buffer_printf(
            &reader->task.name, CPYTHON_TASK_PREFIX "%lu",
            cpython_small_integer(task_field(reader, name, 0), task_field(reader, name, 1)));
    else if (!cpython_read_text(&reader->heap, name, &reader->task.name))
        buffer_add_text(&reader->task.name, "[unknown]");
}

/* `fields` is where the task has its coroutine. False if the coroutine has ended. */
static bool read_await_stack(struct task_reader *reader, u64 fields)
{
    reader->task.frames.count = 0;
    reader->task.is_cut = reader->has_moved_on = false;
    reader->awaited_future = task_word(reader, fields - WORD);
    return task_add_coroutine(reader, task_word(reader, fields));
}

/* The cache's pages are of different moments, so a task that has moved on is read again as it is
 * now. If it has gone by then, none of its frames is sure. */
static void mend_await_stack(struct task_reader *reader, u64 fields)
{
    const struct memory *cached = reader->heap.memory;
    struct memory live = memory_live(cached);
    u64 name = task_word(reader, fields + WORD);

    reader->heap.memory = &live;
    if (task_word(reader, fields + WORD) != name || !read_await_stack(reader, fields) ||
        reader->has_moved_on) {
        reader->task.frames.count = 0;
        reader->task.state = TASK_BLOCKED;
    }
    reader->heap.memory = cached;
}

static void read_task(struct listing *listing, u64 address)
{
    struct task_reader *reader = listing->reader;
    u64 fields = address + reader->config->tasks.task_coroutine;
    struct task *task = &reader->task;

    task->id = address;
    task->name.size = 0;
    task->state = pending_future_of(reader, address) ? TASK_BLOCKED : TASK_RUNNABLE;
    /* One that has ended since it was seen waiting still had that time, in a stack that is gone. */
    if (!read_await_stack(reader, fields) && !reader->awaited_future)
        return;
    if (reader->has_moved_on)
        mend_await_stack(reader, fields);
    read_name(reader, task_word(reader, fields + WORD));
    task->awaited_by = find_parent(listing, address);
    reader->sink->take(reader->sink->context, task);
}

bool asyncio_read(struct task_reader *reader)
{
    struct listing listing = {reader, .waiting = TABLE_OF(u64), TABLE_OF(u64), true};

    if (reader->config->tasks.all)
        list_weak_set(&listing, reader->config->tasks.all);
    else
        list_threads(&listing);
    array_keep_if(&listing.tasks, task, task_part_of(reader, *task) == PART_FUTURE);
    array_for_each (task, &listing.tasks) {
        u64 future = pending_future_of(reader, *task);

        *(u64 *)table_put(&listing.waiting, &future, sizeof(future), NULL) = *task;
    }
    array_for_each (task, &listing.tasks)
        read_task(&listing, *task);
    array_free(&listing.tasks);
    table_free(&listing.waiting);
    table_free(&listing.callbacks);
    return listing.is_whole;
}
