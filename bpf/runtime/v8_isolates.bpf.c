/* Finds the isolate that a thread runs, and where that isolate keeps its code. */
#include "runtime/v8_walker.h"

/* A thread that had no isolate is not searched for again within about a second. */
#define EXCLUSION_SHIFT 30

static __always_inline u64 topic(const struct capture *capture, enum search_fact fact)
{
    return search_topic(fact, capture->sample.thread.start_time, capture->sample.thread.tid);
}

static __always_inline u64 exclusion(const struct capture *capture)
{
    return (capture->sample.time >> EXCLUSION_SHIFT) + 1;
}

GLOBAL int v8_recall_isolate(struct capture *capture, const struct v8_config *config)
{
    NOT_NULL(capture && config);

    struct walker *walker = walker_of(capture);

    *walker = (struct walker){.time = capture->sample.time};
    if (capture->sample.thread.tid == capture->sample.thread.pid) {
        walker->isolate = config->main_isolate;
        return 0;
    }
    walker->worker = search_recall(capture, topic(capture, SEARCH_FOUND));
    if (walker->worker ||
        (!capture->native.has_generated_code &&
         search_recall(capture, topic(capture, SEARCH_EXCLUDED)) == exclusion(capture)))
        return 0;
    search_note(capture, topic(capture, SEARCH_EXCLUDED), exclusion(capture));
    walker->entry = config->isolates;
    return 1;
}

GLOBAL int v8_try_isolate(struct capture *capture, const struct v8_config *config)
{
    if (!capture || !config)
        return 1;

    struct walker *walker = walker_of(capture);

    walker->entry = peek(capture, walker->entry);
    if (!walker->entry || walk_clock_step(&capture->clock))
        return 1;

    u64 isolate = peek(capture, walker->entry + NODE_ENTRY_ISOLATE);
    u64 loop = peek(capture, peek(capture, walker->entry + NODE_ENTRY_DATA) + config->data_loop);

    if (loop < capture->native.leaf_stack_pointer || loop > capture->sample.thread_pointer)
        return 0;

    u64 field = read_target_word(loop - 8);

    for (int i = 0; i < NODE_WORKER_WORDS; i++, field += 8) {
        if (read_target_word(field) == isolate) {
            walker->worker =
                node_is_stack_limit(read_target_word(field + NODE_WORKER_STACK(config)), loop)
                    ? field
                    : 0;
            break;
        }
    }
    return 1;
}

GLOBAL int v8_read_isolate(struct capture *capture, const struct v8_config *config)
{
    NOT_NULL(capture && config);

    struct walker *walker = walker_of(capture);

    walker->serial = 1;
    if (walker->worker) {
        if (walker->entry)
            search_note(capture, topic(capture, SEARCH_FOUND), walker->worker);
        walker->isolate = peek(capture, walker->worker);
        walker->serial += peek(capture, walker->worker + NODE_WORKER_ID(config));
    }
    if (!walker->isolate || !capture->native.has_generated_code)
        return !!walker->isolate;

    u64 range = peek(capture, walker->isolate + config->isolate_code_range);

    walker->code_start = peek(capture, range + V8_CODE_RANGE_START);
    walker->code_size = peek(capture, range + V8_CODE_RANGE_START + 8);
    walker->builtins = peek(capture, walker->isolate + config->isolate_builtins);
    walker->epoch = v8_epoch(peek32(capture, walker->isolate + config->isolate_heap_state),
                             peek(capture, walker->isolate + config->isolate_compactions));
    return 1;
}
