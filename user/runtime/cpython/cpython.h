/* Shared by the files of the CPython runtime. */
#pragma once

#include "runtime/cpython/layout.h"
#include "runtime/runtime.h"

#define CPYTHON_MAX_INTERPRETERS 4096
#define MAX_THREAD_STATES 65536 /* of one interpreter */

struct cpython {
    struct interpreter interpreter;
    struct cpython_layout layout;
    u64 runtime_address; /* as linked */
    u64 code_type_address;
};

static inline const struct cpython *cpython_of(const struct runtime_instance *instance)
{
    return (const struct cpython *)instance->interpreter;
}

static inline const struct cpython_config *
cpython_config_of(const struct runtime_instance *instance)
{
    return (const struct cpython_config *)instance->config.words;
}

struct interpreter *cpython_detect(const struct elf_file *file, const struct unwind_table *table);

bool cpython_read_function(const struct runtime_instance *instance, const struct memory *memory,
                           u64 address, struct script_function *function);
void cpython_name_imported(const char *function, const char *file, struct buffer *name);
u32 cpython_line(const void *lines, size_t size, u32 first_line, u32 position);

bool cpython_read_thread_name(struct runtime_instance *instance, const struct memory *memory,
                              u64 thread_pointer, bool is_main_thread, struct buffer *name);

/* False if the address is a code object's. */
bool cpython_read_label(u64 address, struct buffer *name);
void cpython_read_report(const struct runtime_instance *instance, const struct memory *memory,
                         u64 interpreter, const struct reading_sink *sink);
void cpython_read_statistics(struct runtime_instance *instance, const struct memory *memory,
                             const struct reading_sink *sink);

u64 cpython_main_interpreter(const struct runtime_instance *instance, const struct memory *memory);
bool cpython_holds_gil(const struct runtime_instance *instance, const struct memory *memory,
                       u64 thread_pointer);

/* For each object in the collector's lists, until `visit` returns false. `steps` counts within one
 * list. The memory must have a cache. Returns false if any may have been missed. */
typedef bool cpython_tracked_fn(void *context, u64 object, u64 steps);

bool cpython_each_tracked(const struct cpython_config *config, const struct memory *memory,
                          u64 interpreter, cpython_tracked_fn *visit, void *context);

bool cpython_find_tasks(struct runtime_instance *instance, const struct memory *memory);
enum task_listing cpython_read_tasks(const struct runtime_instance *instance,
                                     const struct memory *memory, const struct task_sink *sink);

bool cpython_walk_objects(const struct runtime_instance *instance, struct graph *graph);

extern const struct allocator cpython_allocator;
