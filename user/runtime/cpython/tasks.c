/* Finds out whether the program has asyncio or greenlets, and reads what the two have in common. */
#include "runtime/cpython/tasks.h"

#define MAX_TYPE_NAME 64
#define MAX_BASES 16
#define TYPE_NAME 1
#define TYPE_BASE 30
#define REFERENCE_TAGS 7ULL

static const struct {
    const char *name;
    enum task_part part;
} known_types[] = {
    {"coroutine", PART_COROUTINE},
    {"generator", PART_COROUTINE},
    {"async_generator", PART_COROUTINE},
    {"coroutine_wrapper", PART_WRAPPER},
    {"async_generator_asend", PART_WRAPPER},
    {"async_generator_athrow", PART_WRAPPER},
    {"anext_awaitable", PART_WRAPPER},
    {"code", PART_CODE},
    {"frame", PART_FRAME},
    {"function", PART_FUNCTION},
    {"functools.partial", PART_FUNCTION},
    {"method", PART_METHOD},
    {"tuple", PART_TUPLE},
    {"cell", PART_CELL},
    {"int", PART_INTEGER},
    {"_asyncio.Future", PART_FUTURE},
    {"_asyncio.FutureIter", PART_FUTURE_ITERATOR},
    {"greenlet.greenlet", PART_GREENLET},
};

static void task_reader_init(struct task_reader *reader, const struct runtime_instance *instance,
                             const struct memory *memory)
{
    *reader = (struct task_reader){{&cpython_of(instance)->layout, memory},
                                   cpython_config_of(instance),
                                   .interpreter = cpython_main_interpreter(instance, memory),
                                   .parts = TABLE_OF(enum task_part)};
}

static void task_reader_free(struct task_reader *reader)
{
    table_free(&reader->parts);
    task_free(&reader->task);
}

static enum task_part part_of_type(const struct task_reader *reader, u64 type)
{
    SCOPED struct buffer name = {0};

    for (int i = 0; type && i < MAX_BASES; i++, type = task_field(reader, type, TYPE_BASE)) {
        name.size = 0;
        if (!memory_append_text(reader->heap.memory, task_field(reader, type, TYPE_NAME),
                                MAX_TYPE_NAME, &name))
            break;
        for (size_t known = 0; known < COUNT_OF(known_types); known++)
            if (strcmp(buffer_text(&name), known_types[known].name) == 0)
                return known_types[known].part;
    }
    return PART_OTHER;
}

enum task_part task_part_of(struct task_reader *reader, u64 object)
{
    u64 type = object && object % sizeof(u64) == 0
                   ? task_word(reader, object + reader->config->offsets.object_type)
                   : 0;
    bool is_new;
    enum task_part *part = table_put(&reader->parts, &type, sizeof(type), &is_new);

    if (is_new)
        *part = part_of_type(reader, type);
    return *part;
}

bool task_add_frame(struct task_reader *reader, u64 frame)
{
    const struct cpython_offsets *offsets = &reader->config->offsets;
    const struct memory *memory = reader->heap.memory;
    u64 code = task_word(reader, frame + offsets->frame_code) & ~REFERENCE_TAGS;
    u64 position = task_word(reader, frame + offsets->frame_instruction);
    u32 copy = offsets->frame_bytecode_index
                   ? memory_u32(memory, frame + offsets->frame_bytecode_index)
                   : 0;

    if (reader->task.frames.count == MAX_SCRIPT_FRAMES || task_part_of(reader, code) != PART_CODE) {
        reader->task.is_cut = true;
        return false;
    }
    if (copy)
        position -= task_word(reader, task_word(reader, code + offsets->code_bytecode_copies) +
                                          sizeof(u64) * (copy + 1));
    else if (offsets->frames != CPYTHON_FRAME_OBJECTS)
        position -= code + offsets->code_size;

    u64 marks[] = {task_word(reader, code + offsets->code_qualified_name),
                   task_word(reader, code + offsets->code_lines),
                   memory_u32(memory, code + offsets->code_first_line),
                   offsets->code_version ? memory_u32(memory, code + offsets->code_version) : 0};

    array_push(&reader->task.frames, {code, hash_bytes(marks, sizeof(marks)), position});
    return true;
}

bool cpython_find_tasks(struct runtime_instance *instance, const struct memory *memory)
{
    struct cpython_tasks *tasks = &((struct cpython_config *)instance->config.words)->tasks;
    struct cpython_tasks before = *tasks;
    struct task_reader reader;

    task_reader_init(&reader, instance, memory);

    u64 modules = task_word(&reader, reader.interpreter + reader.heap.layout->interpreter_modules);
    u64 count = modules ? cpython_dict_length(&reader.heap, modules) : 0;

    if (count != tasks->modules_searched) {
        u64 asyncio =
            tasks->task_coroutine ? 0 : cpython_dict_get_text(&reader.heap, modules, "_asyncio");
        u64 greenlet = tasks->current_greenlet
                           ? 0
                           : cpython_dict_get_text(&reader.heap, modules, "greenlet._greenlet");
        bool is_settled = !asyncio || asyncio_find(&reader, asyncio, tasks);

        is_settled &= !greenlet || greenlets_find(&reader, tasks);
        tasks->modules_searched = is_settled ? count : 0;
    }
    task_reader_free(&reader);
    instance->config.has_tasks = tasks->task_coroutine || tasks->current_greenlet;
    return before.task_coroutine != tasks->task_coroutine ||
           before.current_greenlet != tasks->current_greenlet;
}

enum task_listing cpython_read_tasks(const struct runtime_instance *instance,
                                     const struct memory *memory, const struct task_sink *sink)
{
    const struct cpython_tasks *tasks = &cpython_config_of(instance)->tasks;
    struct task_reader reader;

    if (!tasks->task_coroutine && !tasks->current_greenlet)
        return TASKS_NONE;
    task_reader_init(&reader, instance, memory);
    reader.sink = sink;

    bool is_whole = !tasks->task_coroutine || asyncio_read(&reader);

    is_whole &= !tasks->current_greenlet || greenlets_read(&reader);
    task_reader_free(&reader);
    return is_whole ? TASKS_ALL : TASKS_SOME;
}
