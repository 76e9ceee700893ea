/* What the walker and the hooks of tracer.h share. */
#pragma once

#include "runtime/header.h"
#include "walk/script.h"

struct walker {
    u64 root_index;
    u64 roots[HEADER_MAX_ROOTS];
    u64 thread_address; /* the next record to search */
    struct header_thread thread;
    struct header_context context; /* its depth counts down */
    struct header_frame frame;
    u64 sent_counters;
    u64 last_file, last_file_hash;
    struct text_block text;
    u64 root, cursor, counter_count, bucket; /* a hook's */
};

DEFINE_WALKER_TYPES(struct walker, struct header_config)

SHARED_INLINE int header_add_text(struct capture *capture, u64 address)
{
    if (!capture || !address)
        return 0;

    struct text_block *text = &walker_of(capture)->text;
    long size = read_target_text(text, sizeof(*text), address);

    return function_add_memory(&capture->script, address, size > 0 ? size : 1);
}

SHARED_INLINE void add_counter_names(struct capture *capture, u64 root, u64 count)
{
    function_add_memory(&capture->script, root + HEADER_COUNTERS_OFFSET,
                        offsetof(struct header_counters, items) + count * 64);
}

/* Returns the key of the label that is the text, or else the context's address. */
u64 header_label(struct capture *capture, u64 text, u64 context);
