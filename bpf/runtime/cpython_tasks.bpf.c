/* Labels a tick with the asyncio task or the greenlet that its thread runs. */
#include "runtime/cpython_walker.h"

#define DICT_ENTRY_SIZE 24
#define MAX_DICT_ENTRIES 6
#define LARGEST_GREENLET_STACK (1 << 20)
#define MAX_DIGITS 11

static __always_inline void send_label(struct capture *capture, u64 address, u64 check, u64 task)
{
    u64 key = script_function_key(capture, 0, check);

    capture->sample.labels = key;
    capture->sample.task = task;
    if (function_is_known(&capture->script, key))
        return;
    if (address & CPYTHON_LABEL_TEXT)
        function_add_memory(&capture->script, address & ~CPYTHON_LABEL_TEXT,
                            walker_of(capture)->text_size);
    function_send(capture, key, address);
}

/* Notes a running task, which is this thread's only if the walk comes to its coroutine's frame. */
static __always_inline void expect_task(struct walker *walker, const struct cpython_config *config,
                                        u64 task)
{
    u64 frame =
        read_target_word(task + config->tasks.task_coroutine) + config->tasks.coroutine_frame;

    walker->tasks[1] = walker->tasks[0];
    walker->tasks[0] = (struct expected_task){
        task, config->offsets.frames == CPYTHON_FRAME_OBJECTS ? read_target_word(frame) : frame};
}

/* Before 3.14 a dictionary has each loop's task. A step adds its entry last, and removes it. */
GLOBAL int cpython_expect_running(struct capture *capture, const struct cpython_config *config)
{
    NOT_NULL(capture && config);

    bool is_old = config->offsets.frames == CPYTHON_FRAME_OBJECTS;
    u64 keys = read_target_word(config->tasks.running + config->tasks.dict_keys);
    u64 size = peek(capture, keys + 8), count = peek(capture, keys + (is_old ? 32 : 24));
    u64 end =
        keys + (is_old ? 40 + size : 32 + (1ULL << (size >> 8) % 32)) + count * DICT_ENTRY_SIZE;

    for (u64 i = 0; i < MAX_DICT_ENTRIES && i < count && !walker_of(capture)->tasks[1].object;
         i++) {
        u64 task = peek(capture, end - i * DICT_ENTRY_SIZE - 8);

        if (task)
            expect_task(walker_of(capture), config, task);
    }
    return 0;
}

GLOBAL int cpython_look_for_tasks(struct capture *capture, const struct cpython_config *config,
                                  u64 thread)
{
    NOT_NULL(capture && config);

    const struct cpython_tasks *tasks = &config->tasks;
    u64 task = tasks->thread_task ? read_target_word(thread + tasks->thread_task) : 0;

    if (task)
        expect_task(walker_of(capture), config, task);
    if (!tasks->current_greenlet)
        return 0;

    u64 greenlet = read_target_word(tasks->current_greenlet);
    u64 state = read_target_word(greenlet + tasks->object_size + 8ULL * CPYTHON_GREENLET_STATE);

    /* The greenlet is this thread's if its stack ends just above the stack pointer. */
    if (read_target_word(state + tasks->greenlet_stack_end) - capture->native.leaf_stack_pointer <
        LARGEST_GREENLET_STACK)
        send_label(capture, CPYTHON_LABEL_GREENLET, CPYTHON_LABEL_GREENLET,
                   greenlet | TASK_FOLLOWS_NAME);
    return 0;
}

/* The number in a name such as "Task-12", or 0. A server makes such names without end, so they are
 * not sent. */
GLOBAL u64 cpython_task_number(struct capture *capture, const struct cpython_offsets *offsets,
                               u64 name)
{
    NOT_NULL(capture && offsets);

    const u64 prefix = 0x2d6b736154, prefix_size = 5;
    struct walker *walker = walker_of(capture);
    u64 digits = read_target_word(name + offsets->text_length) - prefix_size;

    if (digits - 1 >= MAX_DIGITS ||
        !read_target(walker->task_name, sizeof(walker->task_name),
                     name + offsets->text_ascii_data) ||
        *(u64 *)walker->task_name << 24 != prefix << 24 || walker->task_name[prefix_size] == '0')
        return 0;
    walker->task_number = 0;
    for (u64 i = 0; i < MAX_DIGITS && i < digits; i++) {
        u8 digit = walker->task_name[prefix_size + i] - '0';

        if (digit > 9)
            return 0;
        walker->task_number = 10 * walker->task_number + digit;
        barrier();
    }
    return walker->task_number;
}

GLOBAL int cpython_label_task(struct capture *capture, const struct cpython_config *config,
                              u64 task)
{
    NOT_NULL(capture && config);

    const u64 type_is_integer = 1 << 24;
    struct walker *walker = walker_of(capture);
    u64 name = read_target_word(task + config->tasks.task_coroutine + 8), number;

    walker->tasks[0].frame = walker->tasks[1].frame = 0;
    if (read_target_word(read_target_word(name + config->offsets.object_type) +
                         config->tasks.type_flags) &
        type_is_integer)
        number = cpython_small_integer(read_target_word(name + config->tasks.object_size),
                                       read_target_word(name + config->tasks.object_size + 8));
    else
        number = cpython_task_number(capture, &config->offsets, name);
    if (number) {
        send_label(capture, CPYTHON_LABEL_TASK, CPYTHON_LABEL_TASK, number | TASK_FOLLOWS_NAME);
        return 0;
    }
    walker->text_size = cpython_text_size(&config->offsets, name);
    send_label(capture, name | CPYTHON_LABEL_TEXT,
               cpython_hash_text(capture, &config->offsets, name), 1);
    return 0;
}
