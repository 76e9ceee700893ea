/* Lists Go's goroutines, for -e tasks and dumps. */
#pragma once

#include "binary/go_table.h"
#include "runtime/go.h"
#include "runtime/tasks.h"
#include "target/memory.h"

/* Addresses in the program. */
struct goroutine_places {
    u64 all;                        /* the slice of every `g`; 0 if it was not found */
    u64 runtime_start, runtime_end; /* of the code in which the runtime's own goroutines begin */
    u64 main;
};

/* Returns the addresses as linked. */
struct goroutine_places goroutines_find(const struct go_table *table);

enum task_listing goroutines_read(const struct goroutine_places *places,
                                  const struct go_config *layout, const struct memory *memory,
                                  const struct task_sink *sink);
