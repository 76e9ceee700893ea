#include "collect/counters.h"

struct counter_block {
    const struct process *process;
    u64 runtime;
    u64 address;
};

struct reading {
    struct runtime_counters *counters;
    struct counter_block block;
    bool is_final;
};

void counters_init(struct runtime_counters *counters)
{
    *counters = (struct runtime_counters){.values = TABLE_OF(struct runtime_counter)};
}

void counters_free(struct runtime_counters *counters)
{
    table_free(&counters->blocks);
    table_free(&counters->values);
}

static void store(void *context, const char *name, u64 value)
{
    const struct reading *reading = context;
    struct table *values = &reading->counters->values;
    struct buffer key = {0};

    buffer_add(&key, &reading->block, sizeof(reading->block));
    buffer_add_text(&key, name);

    u32 id = table_intern(values, key.data, key.size, NULL);
    struct runtime_counter *counter = table_value(values, id);

    /* Readings from two CPUs can arrive out of order. */
    *counter = (struct runtime_counter){
        reading->block.process, (const char *)table_key(values, id, NULL) + sizeof(reading->block),
        MAX(value, counter->value), reading->is_final};
    buffer_free(&key);
}

void counters_on_record(struct runtime_counters *counters, const struct process *process,
                        const struct function_record *record, const struct memory *memory)
{
    struct reading reading = {counters, {process, record->runtime, record->address}, false};

    table_intern(&counters->blocks, &reading.block, sizeof(reading.block), NULL);
    runtimes[record->runtime]->read_counters(memory, record->address, store, &reading);
}

void counters_finish(struct runtime_counters *counters, const struct kernel *kernel)
{
    for (u32 id = 0; id < table_count(&counters->blocks); id++) {
        struct reading reading = {
            counters, *(const struct counter_block *)table_key(&counters->blocks, id, NULL), true};
        const struct process *process = reading.block.process;
        struct memory memory = {.tid = process_live_thread((pid_t)process->pid)};

        if (memory.tid && kernel_process(kernel, process->pid).image == process->image)
            runtimes[reading.block.runtime]->read_counters(&memory, reading.block.address, store,
                                                           &reading);
    }
}
