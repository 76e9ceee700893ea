/* GraalVM's Native Image: its heaps, as parts of the address space. Its frames are native ones,
 * which binary/svm/ unwinds and names. */
#include "binary/svm/names.h"
#include "runtime/lines.h"
#include "runtime/runtime.h"
#include "target/memory_use.h"

#include <stdio.h>

/* An isolate reserves room for all its heap at once, and maps the image's heap near the start. */
#define MIN_RESERVE (1ULL << 30)
#define MAX_NULL_REGION (64 << 20)

enum note {
    NOTE_CODE,
    NOTE_HEAP,
    NOTE_HEAP_OFFSET,
    NOTE_HEAP_SIZE,
};

static struct interpreter *detect(const struct elf_file *file, const struct unwind_table *table)
{
    (void)table;
    if (!elf_file_section(file, SVM_HEAP_SECTION).data)
        return NULL;

    struct interpreter *image = alloc_zeroed(sizeof(*image));
    struct svm_names names;

    snprintf(image->version, sizeof(image->version), "Native Image");
    if (!svm_names_read(&names, file))
        image->caveat = "has tables in a format that this tracer does not know (those of GraalVM "
                        "22.3 to 25 it does), so its Java frames have no names, and may end in "
                        "[unwind failed]; its memory figures are whole";
    svm_names_free(&names);
    return image;
}

static enum attach_result attach(struct runtime_instance *instance, const struct memory *memory,
                                 const struct loaded_files *files)
{
    const struct loaded_file *file = &files->interpreters[0];
    struct elf_span heap = elf_file_section(file->elf, SVM_HEAP_SECTION);

    (void)memory;
    instance->notes[NOTE_CODE] = file->bias + elf_file_section(file->elf, ".text").address;
    instance->notes[NOTE_HEAP] = file->bias + heap.address;
    instance->notes[NOTE_HEAP_OFFSET] = heap.data - file->elf->image;
    instance->notes[NOTE_HEAP_SIZE] = (heap.size + SMALLEST_PAGE_SIZE - 1) & -SMALLEST_PAGE_SIZE;
    return ATTACH_DONE;
}

static bool is_reserve(const struct area *area)
{
    return !area->name[0] && !(area->flags & AREA_ANY_ACCESS);
}

/* The reservation goes on to the end of the first vast part that is not in use. */
static void name_isolate(const struct areas *areas, const struct area *image, u64 image_size,
                         const struct region_sink *sink)
{
    const struct area *first = areas->all.items, *end = first + areas->all.count, *last = image;
    bool has_null_region = image > first && image[-1].end == image->start &&
                           is_reserve(image - 1) &&
                           image->start - image[-1].start <= MAX_NULL_REGION;
    u64 start = has_null_region ? image[-1].start : image->start;
    char name[64];

    sink->take(sink->context, image->start, image->start + image_size, "image heap");
    while (last + 1 < end && last[1].start == last->end &&
           (last->end < image->start + image_size || !last[1].name[0]) &&
           !(is_reserve(last) && last->end - last->start >= MIN_RESERVE))
        last++;
    if (!is_reserve(last) || last->end - last->start < MIN_RESERVE)
        return;
    snprintf(name, sizeof(name), "isolate heap 0x%lx", start);
    sink->take(sink->context, start, image->start, name);
    sink->take(sink->context, image->start + image_size, last->end, name);
}

static void name_regions(const struct runtime_instance *instance, const struct memory *memory,
                         const struct region_sink *sink)
{
    const u64 *notes = instance->notes;
    const char *path = NULL;
    struct areas areas = {0};

    areas_read(memory->tid, false, &areas);
    array_for_each (area, &areas.all)
        path = notes[NOTE_CODE] >= area->start && notes[NOTE_CODE] < area->end ? area->name : path;
    array_for_each (area, &areas.all)
        if (path && area->offset == notes[NOTE_HEAP_OFFSET] && area->start != notes[NOTE_HEAP] &&
            strcmp(area->name, path) == 0)
            name_isolate(&areas, area, notes[NOTE_HEAP_SIZE], sink);
    areas_free(&areas);
}

const struct runtime_ops native_image_runtime = {
    .own_heap = "Java's objects; -e rss and -e vmem show their memory",
    .detect = detect,
    .attach = attach,
    .line = lines_first_only,
    .name_regions = name_regions};
