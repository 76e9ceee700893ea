/* Runs BPF's walkers in the tracer itself. They are the same source, built a second time, and all
 * that they know of the target comes from the world that the caller gives. */
#pragma once

#include "shadow_stacks.h"

/* Each function gets `context` first. */
struct walk_world {
    void *context;
    struct settings settings;
    bool (*read)(void *context, u64 address, void *to, size_t size);
    bool (*find_code)(void *context, u64 address, struct code_mapping *found);
    const struct unwind_rule *(*find_rule)(void *context, u64 file_key, u32 offset);
    const struct runtime_config *(*find_config)(void *context, enum runtime_id runtime);

    /* Takes the record of each function and label that the walker has not sent before. */
    void (*send)(void *context, const void *record, size_t size);

    /* These two are needed only if the settings have probes. */
    struct probe_control probe_control;
    bool (*read_probe_table)(void *context, enum probe_table table, const void *key, void *value);
};

/* Between walks it remembers what BPF does: the keys that it has sent, and where threads were
 * found. The world must outlive it. */
struct host_walker *host_walker_new(const struct walk_world *world);
void host_walker_free(struct host_walker *walker);

/* These return the sample that BPF would send, which lasts until the next walk. The first has a key
 * and all frames. The second has only native frames. */
const struct sample_record *host_walk(struct host_walker *walker,
                                      const struct stopped_thread *thread, size_t *size);
const struct sample_record *host_walk_native(struct host_walker *walker,
                                             const struct stopped_thread *thread);

/* During a walk: the stack pointer of the frame that it has come to. */
u64 host_walker_stack_pointer(const struct host_walker *walker);
