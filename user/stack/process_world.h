/* The world of a walk in the tracer, made of what it knows of one process. */
#pragma once

#include "model/processes.h"
#include "walk/host.h"

/* It is its own `world.context`, so a struct that starts with it can replace a function. */
struct process_world {
    struct walk_world world;
    struct files *files;
    const struct process *process;
    struct memory memory;
    kernel_record_fn *handle;
    void *context;
};

/* The caller then sets `process` and `memory`. `handle` gets the records of functions. */
void process_world_init(struct process_world *world, struct files *files, kernel_record_fn *handle,
                        void *context);

/* Of a file that has been loaded, or with a null `file`, of code that none backs. */
struct code_mapping code_mapping_of(const struct mapping *mapping, const struct file *file);
