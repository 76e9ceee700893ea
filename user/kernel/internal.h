/* Shared by the files that implement kernel.h. */
#pragma once

#include "base/array.h"
#include "kernel/kernel.h"

#include "tracer.skel.h"

#include <bpf/bpf.h>

struct kernel {
    struct kernel_options options;
    struct tracer_bpf *bpf;
    struct ring_buffer *ring;
    kernel_record_fn *handle_record;
    void *record_context;
    u64 drain_deadline;
    ARRAY(struct bpf_link *) links;
    int cpu_count;
    u64 last_image;
    u32 last_node;
};

#define MAP_FD(kernel, name) bpf_map__fd((kernel)->bpf->maps.name)

/* Runs one of the programs in queries.bpf.c. */
int kernel_query(const struct bpf_program *program, void *query, size_t size);

int kernel_map_update(int map, const void *key, const void *value);
