#include "target/perf_map.h"

#include "base/clock.h"
#include "target/mappings.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define READ_SIZE (256 * 1024)

static time_t start_of(pid_t pid)
{
    return time(NULL) - (time_t)(clock_ns(CLOCK_BOOTTIME) / NS_PER_SECOND) +
           (time_t)(process_stat_field(pid, STAT_START_TIME) / sysconf(_SC_CLK_TCK));
}

int perf_map_open(pid_t pid)
{
    const time_t rounding = 2;
    struct stat map, process;
    char path[64];

    snprintf(path, sizeof(path), "/tmp/perf-%d.map", process_inner_id(pid));

    int fd = reopen_regular_file(process_find_path(process_live_thread(pid), path)), error = 0;

    if (fd < 0)
        return fd;
    snprintf(path, sizeof(path), "/proc/%d", pid);
    if (fstat(fd, &map) || stat(path, &process))
        error = -errno;
    else if (map.st_uid && map.st_uid != process.st_uid)
        error = -EPERM;
    else if (map.st_mtime + rounding < start_of(pid))
        error = -ESTALE;
    if (error)
        close(fd);
    return error ?: fd;
}

static void parse_line(struct perf_map *map, const char *text, size_t size)
{
    char line[MAX_PERF_MAP_LINE], *after_start, *name;

    size = MIN(size - (size && text[size - 1] == '\r'), sizeof(line) - 1);
    memcpy(line, text, size);
    line[size] = '\0';

    u64 start = strtoull(line, &after_start, 16), length = strtoull(after_start, &name, 16);

    if (name == after_start || (*name != ' ' && *name != '\t') || start + length < start)
        map->bad_lines += size > 0;
    else if (length)
        array_push(&map->entries,
                   {start, start + length, map->parsed_size,
                    .name = table_intern(&map->names, name + 1, strlen(name + 1), NULL)});
}

void perf_map_parse(struct perf_map *map, const char *text, size_t size)
{
    for (const char *line = text, *end; (end = memchr(line, '\n', text + size - line));
         line = end + 1) {
        map->parsed_size += end + 1 - line;
        parse_line(map, line, end - line);
    }
}

void perf_map_read(struct perf_map *map, int fd)
{
    SCOPED char *text = alloc_resize(NULL, READ_SIZE);
    ssize_t size = READ_SIZE;

    while (size == READ_SIZE && map->parsed_size < MAX_PERF_MAP_SIZE &&
           (size = pread(fd, text, READ_SIZE, (off_t)map->parsed_size)) > 0) {
        u64 before = map->parsed_size;

        perf_map_parse(map, text, size);
        /* A line that long is no entry. */
        if (size == READ_SIZE && map->parsed_size == before)
            map->parsed_size += READ_SIZE;
    }
}

static bool covers(const struct perf_map_entry *entry, u64 address)
{
    return address >= entry->start && address < entry->end;
}

static void apply_up_to(struct perf_map *map, u64 size)
{
    map->current.value_size = sizeof(u64);
    for (; map->applied < map->entries.count; map->applied++) {
        struct perf_map_entry *entry = &map->entries.items[map->applied];

        if (entry->line_end > size)
            break;
        entry->replaces = ranges_first(&map->current, entry->start, entry->end) != NULL;
        ranges_set(&map->current, entry->start, entry->end, &(u64){map->applied});
    }
}

/* The entry that this one replaced at the address, or null. */
static const struct perf_map_entry *replaced_by(const struct perf_map *map,
                                                const struct perf_map_entry *entry, u64 address)
{
    for (size_t i = entry->replaces ? entry - map->entries.items : 0; i > 0; i--)
        if (covers(&map->entries.items[i - 1], address))
            return &map->entries.items[i - 1];
    return NULL;
}

static const struct perf_map_entry *entry_at(struct perf_map *map, u64 address, u64 size)
{
    apply_up_to(map, size);

    const struct range *range = ranges_first(&map->current, address, address + 1);
    const struct perf_map_entry *entry = range ? &map->entries.items[range->value[0]] : NULL,
                                *older;

    /* A sample that waited for a file comes after later ones. */
    while (entry && entry->line_end > size && (older = replaced_by(map, entry, address)))
        entry = older;
    /* A writer with a buffer lists its code after that has begun to run. */
    for (size_t i = map->applied; !entry && i < map->entries.count; i++)
        if (covers(&map->entries.items[i], address))
            entry = &map->entries.items[i];
    return entry;
}

u32 perf_map_find(struct perf_map *map, u64 address, u64 size)
{
    const struct perf_map_entry *entry = entry_at(map, address, size);

    return entry ? entry->name : TABLE_NONE;
}

u32 perf_map_find_sole(struct perf_map *map, u64 address, u64 size)
{
    const struct perf_map_entry *entry = entry_at(map, address, size);

    for (const struct perf_map_entry *older = entry; older;
         older = replaced_by(map, older, address))
        if (older->name != entry->name)
            return TABLE_NONE;
    return entry ? entry->name : TABLE_NONE;
}

void perf_map_free(struct perf_map *map)
{
    table_free(&map->names);
    ranges_free(&map->current);
    array_free(&map->entries);
}
