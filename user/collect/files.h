/* The ELF files that the target runs. Each is read once, shared by all processes, and held until
 * the end, so its frames can be named after it is deleted or its process is gone. */
#pragma once

#include "binary/debug_file.h"
#include "collect/merge.h"
#include "kernel/kernel.h"
#include "runtime/runtime.h"
#include "target/mappings.h"

struct file {
    u64 key;
    char *path;           /* as the first process that mapped it saw it */
    struct elf_file *elf; /* null if it could not be read */
    struct debug_files debug;
    struct unwind_table unwind;
    struct interpreter *interpreters[RUNTIME_COUNT];
};

struct files {
    struct kernel *kernel;
    struct table by_key;
    struct table by_status;
    struct unwind_rules rules;
    u32 rules_in_kernel;
    u64 without_room; /* files whose tables the kernel's maps could not take */
    u64 descriptor_shortages;
};

void files_init(struct files *files, struct kernel *kernel);
void files_free(struct files *files);

/* The file behind a mapping, which is loaded into the kernel if it is new. Null if there is none,
 * or if it cannot be read. Takes `found`, the result of process_find_mapped_file(). */
struct file *files_load(struct files *files, pid_t tid, const struct mapping *mapping, int found);

/* Loads a file that a process does not have mapped yet. Null if it is not an ELF file. */
struct file *files_preload(struct files *files, pid_t tid, const char *path);

/* For a key that BPF reports and that files_load() failed on: stops BPF from asking again. */
struct file *files_add_unreadable(struct files *files, u64 key, const char *path);

/* Takes a result of opening something of the target's, and returns it. */
int files_note_error(struct files *files, int result);

struct file *files_find(const struct files *files, u64 key);

/* Sets FRAME_EVALUATOR and FRAME_DISPATCH. Returns a bit for each runtime with an evaluator. */
u16 files_mark_evaluators(const struct files *files, struct walk *native);
