/* Each interpreter is a context, with its count of garbage collections. */
#include "runtime/cpython/cpython.h"

#define GENERATIONS 3

/* From 3.15 a generation has a ring of entries, then the index of the newest. */
#define ENTRY_WORDS 8
#define ENTRY_COLLECTIONS 2

static bool count_collections(const struct runtime_instance *instance, const struct memory *memory,
                              u64 interpreter, u64 *count)
{
    const struct cpython_config *config = cpython_config_of(instance);
    const struct cpython_offsets *offsets = &config->offsets;
    u64 address = (offsets->gc_is_global ? config->runtime : interpreter) + offsets->gc_statistics;
    bool is_plain = offsets->gc_statistics_size == CPYTHON_PLAIN_GC_STATISTICS;
    u64 words[140];
    const u64 *next = words;

    if (!memory_read(memory, is_plain ? address : memory_word(memory, address), words,
                     MIN(offsets->gc_statistics_size, sizeof(words))))
        return false;
    *count = 0;
    for (int generation = 0; generation < GENERATIONS; generation++) {
        size_t entries = cpython_of(instance)->layout.is_free_threaded ? 1 : generation ? 3 : 11;

        *count +=
            is_plain
                ? next[0]
                : next[(u8)next[entries * ENTRY_WORDS] % entries * ENTRY_WORDS + ENTRY_COLLECTIONS];
        next += is_plain ? 3 : entries * ENTRY_WORDS + 1;
    }
    return true;
}

void cpython_read_report(const struct runtime_instance *instance, const struct memory *memory,
                         u64 interpreter, const struct reading_sink *sink)
{
    u64 id, collections;

    if (!instance ||
        !memory_read(memory, interpreter + cpython_config_of(instance)->offsets.interpreter_id, &id,
                     sizeof(id)))
        return;

    struct reading reading = {
        .id = interpreter, .serial = id + 1, .label = CPYTHON_LABEL_INTERPRETER | id};

    /* 3.8 has one collector for all. */
    if (!(id && cpython_config_of(instance)->offsets.gc_is_global) &&
        count_collections(instance, memory, interpreter, &collections))
        reading_add(&reading, MEASURE_COUNTER, "gc_runs", collections);
    sink->take(sink->context, &reading, memory);
}

void cpython_read_statistics(struct runtime_instance *instance, const struct memory *memory,
                             const struct reading_sink *sink)
{
    const struct cpython_config *config = cpython_config_of(instance);
    u64 interpreter = memory_word(memory, config->runtime + config->offsets.runtime_interpreters);

    for (int i = 0; interpreter && i < CPYTHON_MAX_INTERPRETERS; i++) {
        cpython_read_report(instance, memory, interpreter, sink);
        interpreter = memory_word(memory, interpreter + config->offsets.interpreter_next);
    }
}

bool cpython_read_label(u64 address, struct buffer *name)
{
    if (address == CPYTHON_LABEL_GC)
        buffer_add_text(name, "gc");
    else if (address == CPYTHON_LABEL_TASK)
        buffer_add_text(name, CPYTHON_TASK_PREFIX);
    else if (address == CPYTHON_LABEL_GREENLET)
        buffer_add_text(name, CPYTHON_GREENLET_PREFIX);
    else if (address == CPYTHON_LABEL_INTERPRETER)
        buffer_add_text(name, "main");
    else if (address & CPYTHON_LABEL_INTERPRETER)
        buffer_printf(name, "interpreter %llu", address & ~CPYTHON_LABEL_INTERPRETER);
    return name->size;
}

/* The main interpreter is the oldest, and so the last in the list. */
u64 cpython_main_interpreter(const struct runtime_instance *instance, const struct memory *memory)
{
    const struct cpython_config *config = cpython_config_of(instance);
    u64 next = memory_word(memory, config->runtime + config->offsets.runtime_interpreters);
    u64 interpreter = 0;

    for (int i = 0; next && i < CPYTHON_MAX_INTERPRETERS; i++) {
        interpreter = next;
        next = memory_word(memory, interpreter + config->offsets.interpreter_next);
    }
    return interpreter;
}

bool cpython_holds_gil(const struct runtime_instance *instance, const struct memory *memory,
                       u64 thread_pointer)
{
    const struct cpython_config *config = cpython_config_of(instance);
    const struct cpython_offsets *offsets = &config->offsets;
    u64 interpreter = memory_word(memory, config->runtime + offsets->runtime_interpreters);

    for (int i = 0; interpreter && i < CPYTHON_MAX_INTERPRETERS; i++) {
        u64 gil = offsets->runtime_gil
                      ? config->runtime + offsets->runtime_gil
                      : memory_word(memory, interpreter + offsets->interpreter_gil);
        u64 lock[2];

        if (memory_read(memory, gil + CPYTHON_GIL_HOLDER, lock, sizeof(lock)) &&
            (u32)lock[1] == 1 &&
            memory_word(memory, lock[0] + offsets->thread_id) == thread_pointer)
            return true;
        interpreter = memory_word(memory, interpreter + offsets->interpreter_next);
    }
    return false;
}
