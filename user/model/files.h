/* The ELF files that the target runs. Each is read once, shared by all processes, and held while it
 * is in use, so its frames can be named after it is deleted or its process is gone. */
#pragma once

#include "binary/file_names.h"
#include "kernel/kernel.h"
#include "model/file_loader.h"
#include "model/walk.h"
#include "target/mappings.h"

/* The rules of a piece of a file that has none of its own. */
struct derived_piece {
    struct unwind_table unwind;
    struct kernel_file in_kernel;
};

struct file {
    u64 key;
    char *path; /* as the first process that mapped it saw it */
    char build_id[2 * MAX_BUILD_ID_SIZE + 1];
    struct elf_file *elf;  /* null if it is pending, unreadable or let go */
    struct elf_file *copy; /* for its names; may be null */
    bool is_pending;       /* it is with the loader */
    bool is_overwritten;
    bool has_frames;
    u32 phases_start, phases_end; /* all code that tells a phase lies between these */
    bool was_fetched;             /* debuginfod was asked */
    u64 place_in_archive;
    struct debug_files debug;
    struct unwind_table unwind;
    struct table derived;       /* of struct derived_piece, by its key */
    struct table checked_calls; /* see guesses.c */
    struct file_names names;
    struct interpreter *interpreters[RUNTIME_COUNT];
    runtime_mask readable_runtimes;
    struct kernel_file in_kernel;
    bool is_released; /* all that is left is what naming its stored frames takes */
    u8 idle_rounds;   /* see release.c */
};

struct files {
    struct kernel *kernel;
    struct table by_key;
    struct table by_status;
    struct file_loader loader;
    struct unwind_rules rules;
    u32 rules_in_kernel;
    u32 pieces_in_kernel;
    u64 without_room; /* files whose tables the kernel's maps could not take */
    u64 descriptor_shortages;
    size_t copied_size;
    bool uses_debuginfod;
    bool reads_all_sources; /* also those of interpreters and the C library */
};

void files_init(struct files *files, struct kernel *kernel);
void files_free(struct files *files);

/* The file behind a mapping, which is pending if it is new. Null if there is none,
 * or if it cannot be read. Takes `found`, the result of process_find_mapped_file(). */
struct file *files_load(struct files *files, pid_t tid, const struct mapping *mapping, int found);

/* Gives the kernel the pending files that are done by now, or if `waits`, all of them. */
void files_finish_loads(struct files *files, bool waits);

/* Loads a file that a process does not have mapped yet, and waits for it. Null if it is not an ELF
 * file. */
struct file *files_preload(struct files *files, pid_t tid, const char *path);

/* For a key that BPF reports and that files_load() failed on: stops BPF from asking again. */
struct file *files_add_unreadable(struct files *files, u64 key, const char *path);

/* Counts the result of an open if it tells of a shortage of descriptors, and returns it. */
int files_note_error(struct files *files, int result);

/* Null also if it has been let go. */
struct file *files_find(const struct files *files, u64 key);

/* The unwind rule at an offset. Where the file has none, this derives the rules of the piece around
 * it, and gives those to BPF too. */
const struct unwind_rule *files_rule(struct files *files, u64 key, u32 offset);

void files_open_names(const struct files *files, struct file *file);

void files_mark_used(struct files *files, const struct walk *native);

/* The first closes it and takes it out of the kernel. The second forgets one that is closed. */
void files_release(struct files *files, struct file *file);
void files_forget(struct files *files, struct file *file);

void file_note_generated_code(const struct file *file, struct file_state *state);

/* FRAME_COLLECTOR or FRAME_COMPILER, for the innermost frame that is either; else 0. */
u8 files_find_phase(const struct files *files, const struct walk *native);

/* Sets FRAME_EVALUATOR and FRAME_DISPATCH. Returns a bit for each runtime with an evaluator. */
runtime_mask files_mark_evaluators(const struct files *files, struct walk *native);

/* As that, and adds the runtimes that have no evaluator and whose files the stack passes through.
 */
runtime_mask files_find_running(const struct files *files, struct walk *native);
