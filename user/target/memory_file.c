#include "target/memory_file.h"

#include "base/page.h"
#include "arch.h"
#include "target/process.h"

#include <fcntl.h>
#include <unistd.h>

#define PAGE_IS_PRESENT (1ULL << 63)

bool memory_file_open(struct memory_file *file, pid_t tid)
{
    char path[PROC_PATH_SIZE];

    file->descriptor = open(proc_path(path, tid, "mem"), O_RDONLY | O_CLOEXEC);
    file->page_map = open(proc_path(path, tid, "pagemap"), O_RDONLY | O_CLOEXEC);
    if (areas_read(tid, false, &file->areas) && file->descriptor >= 0 && file->page_map >= 0)
        return true;
    memory_file_close(file);
    return false;
}

void memory_file_close(struct memory_file *file)
{
    if (file->descriptor >= 0)
        close(file->descriptor);
    if (file->page_map >= 0)
        close(file->page_map);
    file->descriptor = file->page_map = -1;
    areas_free(&file->areas);
}

const struct area *memory_file_area(const struct memory_file *file, u64 address)
{
    size_t rank = array_rank(&file->areas.all, start, address);
    const struct area *area = rank ? &file->areas.all.items[rank - 1] : NULL;

    return area && address < area->end ? area : NULL;
}

static bool is_shared(const struct memory_file *file, u64 address)
{
    const struct area *area = memory_file_area(file, address);

    return area && (area->flags & AREA_SHARED);
}

bool memory_file_read(const struct memory_file *file, u64 address, void *to, size_t size)
{
    return !is_shared(file, address) && !is_shared(file, address + size - 1) &&
           pread(file->descriptor, to, size, (off_t)address) == (ssize_t)size;
}

bool memory_file_is_alive(const struct memory_file *file)
{
    u64 entry;

    return pread(file->page_map, &entry, sizeof(entry), 0) > 0;
}

u64 page_finder_next(struct page_finder *finder, u64 address, u64 end)
{
    for (u64 page = address / page_size(); page * page_size() < end; page++) {
        if (page - finder->first >= finder->count) {
            ssize_t size = pread(finder->file->page_map, finder->entries, sizeof(finder->entries),
                                 (off_t)(page * sizeof(u64)));

            if (size <= 0)
                break;
            finder->first = page;
            finder->count = size / sizeof(u64);
        }
        if (finder->entries[page - finder->first] & PAGE_IS_PRESENT)
            return MAX(page * page_size(), address);
    }
    return end;
}
