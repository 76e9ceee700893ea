/* Shared by the files of the Pony runtime. */
#pragma once

#include "runtime/pony.h"
#include "runtime/runtime.h"

struct pony_type {
    u64 dispatch; /* as linked, like all addresses here */
    const char *name;
    int name_length;
};

struct pony {
    struct interpreter interpreter;
    struct pony_config config;
    u64 schedulers;
    u64 scheduler_count;
    u64 pinned_scheduler; /* 0 in versions that have none */
    size_t type_count;
    struct pony_type types[]; /* by dispatch */
};

/* 5813 is 0.58.13. */
struct pony_layout pony_layout_for(int version);

struct interpreter *pony_detect(const struct elf_file *file, const struct unwind_table *table);

/* Fills in the config's tables of calls. False if the code is not as expected. */
bool pony_read_calls(struct pony_config *config, const struct elf_file *file);

/* Null if no actor type has this dispatch function. */
const struct pony_type *pony_type_at(const struct pony *pony, u64 dispatch);

void pony_read_statistics(struct runtime_instance *instance, const struct memory *memory,
                          const struct reading_sink *sink);
