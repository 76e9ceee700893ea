/* Lines and inlined functions, from DWARF. */
#pragma once

#include "binary/elf_file.h"

#define MAX_INLINE_DEPTH 64

/* Any of the strings may be null. They live as long as the map. */
struct source_place {
    const char *function; /* mangled, where the language does that */
    const char *file;
    u32 line;
    u32 first_line;
};

/* `shared` is the file that dwz split off, or null. Returns null if there is no usable DWARF. */
struct source_map *source_map_open(const struct elf_file *file, const struct elf_file *shared);
void source_map_close(struct source_map *map);
/* One reason for which a map does not open. */
bool source_map_inflates_too_far(const struct elf_file *file);

/* Fills `places` from the innermost inlined function out to the real one. Returns how many. */
size_t source_map_find(struct source_map *map, u64 address,
                       struct source_place places[MAX_INLINE_DEPTH]);
