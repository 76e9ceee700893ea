/* Script functions. BPF knows them by key; here equal ones are one, in whichever process. */
#pragma once

#include "collect/processes.h"

struct function {
    enum runtime_id runtime;
    const char *name;
    const char *file;
    const void *lines;
    size_t lines_size;
    u32 first_line;
    bool is_internal;
};

struct functions {
    struct table by_key;
    struct table by_content;
};

void functions_init(struct functions *functions);
void functions_free(struct functions *functions);

void functions_on_record(struct functions *functions, const struct process *process,
                         const struct function_record *record, size_t size);

/* Null if its record was lost or unreadable. The result stays valid. */
const struct function *functions_find(const struct functions *functions, u64 key);
