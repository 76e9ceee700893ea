#include "statistics/runtime_counters.h"

#include "model/attachments.h"

struct counter_source {
    const struct process *process;
    u64 runtime;
};

struct counter_sink {
    struct runtime_counters *counters;
    struct counter_source source;
    bool is_final;
};

void runtime_counters_free(struct runtime_counters *counters)
{
    table_free(&counters->sources);
    table_free(&counters->values);
}

static void store(void *context, const struct reading *reading, const struct memory *memory)
{
    const struct counter_sink *sink = context;
    struct table *values = &sink->counters->values;
    u64 origin[] = {sink->source.process->image, reading->id};

    (void)memory;
    for (size_t i = 0; reading->subject == SUBJECT_PROCESS && i < reading->count; i++) {
        SCOPED struct buffer key = {0};

        table_intern(&sink->counters->sources, &sink->source, sizeof(sink->source), NULL);
        buffer_add(&key, origin, sizeof(origin));
        buffer_add_text(&key, reading->measures[i].name);

        u32 id = table_intern(values, key.data, key.size, NULL);
        struct runtime_counter *counter = table_value(values, id);

        /* Readings from two CPUs can arrive out of order. */
        *counter = (struct runtime_counter){
            sink->source.process, (const char *)table_key(values, id, NULL) + sizeof(origin),
            MAX(reading->measures[i].value, counter->value),
            counter->is_final || sink->is_final || reading->is_final};
    }
}

static void on_report(void *counters, struct process *process, const struct function_record *record,
                      const struct memory *memory)
{
    struct counter_sink sink = {counters, {process, record->runtime}, false};

    runtimes[record->runtime]->read_report(process_runtime(process, record->runtime), memory,
                                           record->address,
                                           &(struct reading_sink){.take = store, .context = &sink});
}

/* Reads those of the processes that still run once more. */
static void finish(void *self)
{
    struct runtime_counters *counters = self;

    for (u32 id = 0; id < table_count(&counters->sources); id++) {
        struct counter_sink sink = {
            counters, *(const struct counter_source *)table_key(&counters->sources, id, NULL),
            true};
        const struct process *process = sink.source.process;
        struct runtime_instance *instance = process_runtime(process, sink.source.runtime);
        struct memory memory = {.tid = process_live_thread((pid_t)process->pid)};

        if (instance && memory.tid &&
            kernel_process(counters->kernel, process->pid).image == process->image)
            runtimes[sink.source.runtime]->read_statistics(
                instance, &memory, &(struct reading_sink){.take = store, .context = &sink});
    }
}

void runtime_counters_init(struct runtime_counters *counters, struct model *model)
{
    static const struct subscriber_ops subscription = {.on_report = on_report, .finish = finish};

    *counters =
        (struct runtime_counters){model->kernel, .values = TABLE_OF(struct runtime_counter)};
    subscribe(&model->subscribers, &subscription, counters);
}
