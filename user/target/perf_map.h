/* /tmp/perf-PID.map, where a JIT compiler lists its code: "START SIZE NAME", in hex, one a line.
 * It only grows, and a later entry replaces what it overlaps. */
#pragma once

#include "base/array.h"
#include "base/ranges.h"
#include "base/table.h"

#include <sys/types.h>

#define MAX_PERF_MAP_SIZE (1U << 30)
#define MAX_PERF_MAP_LINE 4096

struct perf_map_entry {
    u64 start;
    u64 end;
    u32 line_end : 31; /* in the file */
    u32 replaces : 1;  /* it overlaps an earlier entry */
    u32 name;
};

/* A zeroed one is empty. */
struct perf_map {
    struct table names;
    ARRAY(struct perf_map_entry) entries;
    struct ranges current; /* the index of the latest at each address, of the first `applied` */
    size_t applied;
    u64 parsed_size;
    u64 bad_lines;
};

/* Opens the process's map, inside its root. One that another user owns, or that is older than the
 * process, gives -EPERM or -ESTALE. */
int perf_map_open(pid_t pid);

/* Takes the whole lines of `text`, which follows what it has taken so far. */
void perf_map_parse(struct perf_map *map, const char *text, size_t size);

/* Reads what is new, up to the limit. */
void perf_map_read(struct perf_map *map, int fd);

/* The name at an address when the file had `size` bytes, or TABLE_NONE. It is quickest if sizes
 * rise from call to call. */
u32 perf_map_find(struct perf_map *map, u64 address, u64 size);

/* The same for a time when the file had at most `size` bytes. An address that has had two names by
 * then has none. */
u32 perf_map_find_sole(struct perf_map *map, u64 address, u64 size);

void perf_map_free(struct perf_map *map);
