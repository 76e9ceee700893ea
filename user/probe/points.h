/* Finds a section's points in one file. */
#pragma once

#include "binary/instructions.h"
#include "binary/usdt.h"
#include "model/files.h"
#include "probe/spec.h"

/* A file, opened for finding points. */
struct probed_file {
    const struct file *file;
    struct symbols symbols;
    struct usdts usdts;
    struct code_view code;
    bool is_go;
    u32 found_function; /* the offset of one that the target's memory points at, or 0 */
};

void probed_file_open(struct probed_file *probed, const struct files *files,
                      const struct file *file);
void probed_file_close(struct probed_file *probed);

/* Its debug file's too. */
void probed_file_each_symbol(const struct probed_file *probed,
                             bool (*visit)(const struct elf_symbol *symbol, void *context),
                             void *context);

/* One place that a point stands for. A name can have several: overloads, clones, inlined copies. */
struct place {
    struct code_site site;
    struct code_range function;
    const char *function_refusal; /* why `function` is not known, or null */
    bool is_at_start;
    bool is_go;
    const char *usdt_arguments;
    u32 semaphore_offset;
};

struct places {
    ARRAY(struct place) all;
};

/* Returns null, or why the point cannot be probed. One that is not in the file adds no place. */
const char *points_find(const struct probed_file *probed, const struct point *point,
                        struct places *places);

struct suggestions;
void points_suggest(const struct probed_file *probed, const struct point *point,
                    struct suggestions *near);
