/* Names the frames in generated code from their process's perf map. */
#pragma once

#include "model/functions.h"

struct jit_names {
    struct kernel *kernel;
    struct functions *functions;
    struct table by_image;
    u64 unnamed_stacks;
    u64 bad_lines;
    u64 oversized_maps;
    const char *advice; /* of a runtime whose code had no names, or null */
};

void jit_names_init(struct jit_names *names, struct kernel *kernel, struct functions *functions);
void jit_names_free(struct jit_names *names);

extern const struct subscriber_ops jit_names_subscription;

/* Opens the map now if the process has generated code, so that later samples carry its length. */
void jit_names_watch(struct jit_names *names, const struct process *process);

/* Turns the anonymous frames that the map lists into script frames. Returns how many of the walk's
 * frames are script frames then. */
size_t jit_names_apply(struct jit_names *names, const struct process *process,
                       const struct sample_record *sample, struct walk *native);
