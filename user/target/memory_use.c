#include "target/memory_use.h"

#include "base/text.h"
#include "target/mappings.h"

#define MAX_GUARD_SIZE (1 << 20)

static u64 bytes_after(const char *text, const char *key)
{
    const char *line = strstr(text, key);

    return line ? 1024 * strtoull(line + strlen(key), NULL, 10) : 0;
}

bool memory_use_read(pid_t tid, struct memory_use *use)
{
    SCOPED struct buffer status = {0};

    process_read_entry(&status, tid, "status");

    const char *text = buffer_text(&status);

    *use = (struct memory_use){
        .reserved = bytes_after(text, "\nVmSize:"),
        .resident = bytes_after(text, "\nVmRSS:"),
        .resident_peak = bytes_after(text, "\nVmHWM:"),
        .resident_by_kind = {[PAGES_FILE] = bytes_after(text, "\nRssFile:"),
                             [PAGES_ANONYMOUS] = bytes_after(text, "\nRssAnon:"),
                             [PAGES_SHARED] = bytes_after(text, "\nRssShmem:")},
    };
    return use->reserved;
}

static struct area parse_area(char *line)
{
    struct mapping mapping = {0};
    const char *permissions = mapping_parse(line, &mapping);
    struct area area = {mapping.start, mapping.end, mapping.offset, .name = mapping.path ?: ""};

    for (int bit = 0; permissions && bit < 4; bit++)
        area.flags |= (permissions[bit] == "rwxs"[bit]) << bit;
    if (text_starts_with(area.name, "/SYSV"))
        area.flags |= AREA_SEGMENT;
    else if (mapping.inode)
        area.flags |= AREA_FILE;
    else if (strcmp(area.name, "[stack]") == 0)
        area.flags |= AREA_GROWS;
    else if (text_starts_with(area.name, "[v") || text_starts_with(area.name, "[uprobes"))
        area.flags |= AREA_SPECIAL;
    return area;
}

bool areas_read(pid_t tid, bool with_resident, struct areas *areas)
{
    struct buffer text = {0};
    struct area *last = NULL;

    process_read_entry(&text, tid, with_resident ? "smaps" : "maps");
    *areas = (struct areas){.text = buffer_text(&text)};
    for (char *rest = areas->text, *line; (line = strsep(&rest, "\n"));) {
        if (last && text_starts_with(line, "Rss:"))
            last->resident = bytes_after(line, "Rss:");
        if (line[strspn(line, "0123456789abcdef")] != '-')
            continue;

        struct area area = parse_area(line);

        /* A mapping that changes while the file is read can be listed twice. */
        area.start = MAX(area.start, last ? last->end : 0);
        if ((s64)area.start < 0)
            break;
        if (area.start < area.end) {
            array_push(&areas->all, area);
            last = &areas->all.items[areas->all.count - 1];
        }
    }
    return areas->all.count;
}

void areas_free(struct areas *areas)
{
    array_free(&areas->all);
    free(areas->text);
    areas->text = NULL;
}

/* /proc has the stack pointer of a thread that is asleep. For one that runs, glibc's list of robust
 * mutexes will do: its head lies at the top of the stack. */
static u64 address_in_stack(pid_t pid, pid_t tid)
{
    SCOPED struct buffer state = {0};
    u64 words[2] = {0};

    process_read_entry(&state, tid, "syscall");
    for (char *next = strchr(buffer_text(&state), ' '); next && *next == ' ';) {
        words[0] = words[1];
        words[1] = strtoull(next + 1, &next, 16);
    }
    return words[0] || tid == pid ? words[0] : process_robust_list(tid);
}

void areas_mark_stacks(pid_t pid, struct areas *areas)
{
    SCOPED struct pids threads = process_threads(pid);

    array_for_each (tid, &threads.all) {
        u64 address = address_in_stack(pid, *tid);
        size_t rank = array_rank(&areas->all, start, address);
        struct area *area = rank > 1 ? &areas->all.items[rank - 1] : NULL;

        /* Without a guard it may be a coroutine's stack, in the middle of a heap. */
        if (area && address < area->end && area[-1].end == area->start &&
            !(area[-1].flags & (AREA_ANY_ACCESS | AREA_FILE)) &&
            area[-1].end - area[-1].start <= MAX_GUARD_SIZE)
            area->is_stack = area[-1].is_stack = true;
    }
}
