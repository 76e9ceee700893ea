/* Greenlets, from version 2. Nothing lists them but the collector, and their state is a C++ object
 * whose layout is told from the main greenlet's: only that one's stack ends at the last address. */
#include "runtime/cpython/tasks.h"
#include "target/memory_file.h"

#define STATE_WORDS 48
#define MAX_SEARCHED_OBJECTS (1 << 24)
#define MAX_OBJECTS_BEFORE_MAIN (1 << 20) /* it is made early */
#define LARGEST_STACK (64 << 20)

/* While it is switched out, the part from `start` on may lie in `copy`. */
struct greenlet_stack {
    u64 start, end, copy, copied;
};

struct search {
    struct task_reader *reader;
    struct cpython_tasks *tasks;
    ARRAY(u64) found;
};

static bool take_if_main(void *context, u64 object, u64 steps)
{
    struct search *search = context;
    struct task_reader *reader = search->reader;
    u64 words[STATE_WORDS], end = 1;

    if (task_part_of(reader, object) != PART_GREENLET ||
        !memory_read(reader->heap.memory, task_field(reader, object, CPYTHON_GREENLET_STATE), words,
                     sizeof(words)))
        return !search->tasks->current_greenlet && steps < MAX_OBJECTS_BEFORE_MAIN;
    while (end < STATE_WORDS && ~words[end])
        end++;
    /* Its thread's record starts with it, and then has the one that runs. */
    for (u64 i = end + 1; i < STATE_WORDS && !search->tasks->current_greenlet; i++) {
        if (task_word(reader, words[i]) != object ||
            task_part_of(reader, task_word(reader, words[i] + WORD)) != PART_GREENLET)
            continue;
        search->tasks->current_greenlet = words[i] + WORD;
        search->tasks->greenlet_stack_end = end * WORD;
    }
    return !search->tasks->current_greenlet;
}

/* A program may import the module and never use it. The searches are costly, so they grow rare. */
bool greenlets_find(struct task_reader *reader, struct cpython_tasks *tasks)
{
    const struct memory *given = reader->heap.memory;
    struct search search = {reader, tasks, {0}};
    struct memory_file file = {0};
    u16 calls = ++tasks->greenlet_searches;

    tasks->object_size = reader->heap.layout->object_size;
    if (reader->heap.layout->is_free_threaded)
        return true;
    if ((calls & (calls - 1)) || !memory_file_open(&file, given->tid))
        return false;

    struct memory memory = memory_cached(&(struct memory){given->tid, .file = &file});

    reader->heap.memory = &memory;
    cpython_each_tracked(reader->config, &memory, reader->interpreter, take_if_main, &search);
    reader->heap.memory = given;
    page_cache_free(memory.cache);
    memory_file_close(&file);
    return tasks->current_greenlet;
}

/* From 3.12 some links of the chain lie on the native stack, which another greenlet has now. */
static void add_chain(struct task_reader *reader, u64 frame, const struct greenlet_stack *stack)
{
    const struct cpython_offsets *offsets = &reader->config->offsets;
    SCOPED ARRAY(u64) frames = {0};

    for (int steps = 0; frame && steps < 2 * MAX_SCRIPT_FRAMES; steps++) {
        if (frame - stack->start < stack->copied)
            frame += stack->copy - stack->start;
        if (offsets->frames != CPYTHON_ENTRY_FRAMES ||
            (u8)memory_u16(reader->heap.memory, frame + offsets->frame_entry) <
                offsets->frame_entry_owner)
            array_push(&frames, frame);
        frame = task_word(reader, frame + offsets->frame_previous);
    }
    reader->task.is_cut = frame;
    while (!frame && frames.count && task_add_frame(reader, frames.items[frames.count - 1]))
        frames.count--;
}

/* A thread's id is the top of its stack, except that of the first thread, which is listed last. */
static u64 innermost_frame_on(const struct task_reader *reader, const struct greenlet_stack *stack)
{
    const struct cpython_offsets *offsets = &reader->config->offsets;
    u64 thread = task_word(reader, reader->interpreter + offsets->interpreter_threads);
    u64 best = 0, last = 0, nearest = LARGEST_STACK;

    for (int i = 0; thread && i < MAX_THREAD_STATES; i++) {
        u64 distance = task_word(reader, thread + offsets->thread_id) - stack->end;

        best = distance < nearest ? thread : best;
        nearest = MIN(nearest, distance);
        last = thread;
        thread = task_word(reader, thread + offsets->thread_next);
    }

    u64 frame = task_word(reader, (best ?: last) + offsets->thread_frame);

    return offsets->cframe_previous ? task_word(reader, frame + offsets->cframe_frame) : frame;
}

/* Its frames come and go as they are read. Those that two readings share are its own. */
static void add_running(struct task_reader *reader, const struct greenlet_stack *stack)
{
    struct task *task = &reader->task;
    size_t counts[2], same = 0;

    for (int i = 0; i < 2; i++) {
        page_cache_forget(reader->heap.memory->cache);
        add_chain(reader, innermost_frame_on(reader, stack), &(struct greenlet_stack){0});
        counts[i] = task->frames.count;
    }
    while (same < MIN(counts[0], counts[1] - counts[0]) &&
           task->frames.items[same].function == task->frames.items[counts[0] + same].function)
        same++;
    task->frames.count = same;
    task->is_cut = false;
}

static u64 saved_frame_of(struct task_reader *reader, u64 state)
{
    for (u64 at = reader->config->tasks.greenlet_stack_end + 3 * WORD; at < STATE_WORDS / 2 * WORD;
         at += WORD) {
        u64 frame = task_word(reader, state + at);

        if (task_part_of(reader, frame) == PART_FRAME)
            return reader->heap.layout->minor >= 11 ? task_field(reader, frame, FRAME_CONTENTS)
                                                    : frame;
    }
    return 0;
}

static void read_greenlet(struct task_reader *reader, u64 object)
{
    u64 state = task_field(reader, object, CPYTHON_GREENLET_STATE),
        frame = saved_frame_of(reader, state);
    u64 stack_at = state + reader->config->tasks.greenlet_stack_end - WORD;
    struct task *task = &reader->task;
    struct greenlet_stack stack;

    /* One that has not begun, or is dead, has no start. A main one that runs is just its thread. */
    if (!memory_read(reader->heap.memory, stack_at, &stack, sizeof(stack)) || !stack.start ||
        (!frame && !~stack.end))
        return;
    task->name.size = task->frames.count = task->awaited_by = 0;
    task->id = object;
    task->state = frame ? TASK_BLOCKED : TASK_RUNNING;
    buffer_printf(&task->name, CPYTHON_GREENLET_PREFIX "%lu", object);
    if (frame) {
        add_chain(reader, frame, &stack);
    } else {
        add_running(reader, &stack);
        /* If it has been switched out meanwhile, those were another's frames. */
        if ((frame = saved_frame_of(reader, state)) &&
            memory_read(reader->heap.memory, stack_at, &stack, sizeof(stack))) {
            task->frames.count = 0;
            add_chain(reader, frame, &stack);
        }
    }
    reader->sink->take(reader->sink->context, task);
}

static bool note_if_greenlet(void *context, u64 object, u64 steps)
{
    struct search *search = context;

    if (task_part_of(search->reader, object) == PART_GREENLET)
        array_push(&search->found, object);
    return search->found.count < MAX_TASKS && steps < MAX_SEARCHED_OBJECTS;
}

static int by_address(const void *a, const void *b)
{
    return ORDER(*(const u64 *)a, *(const u64 *)b);
}

bool greenlets_read(struct task_reader *reader)
{
    struct search search = {.reader = reader};
    bool is_whole = cpython_each_tracked(reader->config, reader->heap.memory, reader->interpreter,
                                         note_if_greenlet, &search);

    /* The search has taken long, and may have met an object twice. */
    page_cache_forget(reader->heap.memory->cache);
    array_sort(&search.found, by_address);
    array_for_each (object, &search.found)
        if ((object == search.found.items || object[-1] != *object) &&
            task_part_of(reader, *object) == PART_GREENLET)
            read_greenlet(reader, *object);
    array_free(&search.found);
    return is_whole;
}
