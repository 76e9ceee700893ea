/* A runtime that keeps its own frames through include/tracer.h. */
#include "runtime/runtime.h"

#include "runtime/header.h"
#define TRACER_LAYOUT_ONLY
#include "tracer.h"

#include <stdio.h>

#define MAX_TEXT_SIZE 511

#define SAME_FIELD(ours, theirs, field)                                                            \
    _Static_assert(offsetof(struct ours, field) == offsetof(struct theirs, field), #field)

SAME_FIELD(header_frame, tracer_frame, stack_pointer);
SAME_FIELD(header_frame, tracer_frame, line);
SAME_FIELD(header_context, tracer_context, heap_bytes);
SAME_FIELD(header_context, tracer_context, stack_pointer);
SAME_FIELD(header_thread, tracer_thread, phase);
SAME_FIELD(header_thread, tracer_thread, own);
_Static_assert(HEADER_BUCKET(0x123456789ULL) == TRACER_BUCKET(0x123456789ULL), "bucket");
_Static_assert(HEADER_COUNTERS_OFFSET + sizeof(struct header_counters) ==
                   sizeof(struct tracer_root),
               "root");

struct header_file {
    struct interpreter interpreter;
    u64 root_pointer; /* as linked */
};

static struct interpreter *detect(const struct elf_file *file, const struct unwind_table *table)
{
    struct header_file *found = NULL;

    (void)table;
    array_for_each (segment, &file->segments) {
        struct elf_span span = segment->p_type == PT_NOTE ? elf_file_span_at(file, segment->p_vaddr)
                                                          : (struct elf_span){0};
        struct reader notes = reader_over(span.data, MIN(span.size, segment->p_filesz));

        /* Each source file adds a note. Any of this version will do. */
        for (struct elf_note note; elf_next_note(&notes, &note);) {
            if (strcmp(note.owner, "tracer") != 0 || (found && !found->interpreter.refusal))
                continue;

            u64 here = span.address + (note.content.next - span.data);

            found = found ?: alloc_zeroed(sizeof(*found));
            found->root_pointer = here + (s32)reader_unsigned(&note.content, 4);
            found->interpreter.refusal = note.type == TRACER_LAYOUT_VERSION
                                             ? NULL
                                             : "has a newer layout than this tracer knows";
            snprintf(found->interpreter.version, sizeof(found->interpreter.version), "tracer.h");
        }
    }
    return found ? &found->interpreter : NULL;
}

static enum attach_result attach(struct runtime_instance *instance, const struct memory *memory,
                                 const struct loaded_files *files)
{
    struct header_config config = {.count = MIN(files->count, HEADER_MAX_ROOTS)};

    (void)memory;
    for (size_t i = 0; i < config.count; i++)
        config.root_pointers[i] =
            files->interpreters[i].bias +
            ((const struct header_file *)files->interpreters[i].interpreter)->root_pointer;
    instance->config.is_everywhere = true;
    memcpy(instance->config.words, &config, sizeof(config));
    return ATTACH_DONE;
}

static void read_text(const struct memory *memory, u64 address, struct buffer *out)
{
    char next = 0;

    while (out->size < MAX_TEXT_SIZE && memory_read(memory, address + out->size, &next, 1) && next)
        buffer_add_byte(out, next);
    if (out->size == MAX_TEXT_SIZE)
        buffer_add_text(out, "…");
}

static bool read_function(const struct runtime_instance *instance, const struct memory *memory,
                          u64 address, struct script_function *function)
{
    struct header_frame frame = {.name = address & ~HEADER_IS_TEXT};

    (void)instance;
    if (address & HEADER_IS_UNNAMED) {
        buffer_printf(&function->name, "0x%llx", address & ~HEADER_IS_UNNAMED);
        return true;
    }
    if (!(address & HEADER_IS_TEXT) && !memory_read(memory, address, &frame, sizeof(frame)))
        return false;
    read_text(memory, frame.name, &function->name);
    if (frame.file)
        read_text(memory, frame.file, &function->file);
    if (!function->name.size && frame.name && !memory_read(memory, frame.name, &(char){0}, 1))
        return false;
    if (!function->name.size)
        buffer_add_text(&function->name, "[no name]");
    function->first_line = frame.first_line;
    return true;
}

static u32 line(const void *lines, size_t size, u32 first_line, u32 position)
{
    (void)lines, (void)size, (void)first_line;
    return position;
}

static bool read_counters(const struct memory *memory, u64 address, counter_fn *visit,
                          void *context)
{
    struct header_counters counters;

    if (!memory_read(memory, address, &counters.count, sizeof(counters.count)) ||
        counters.count > HEADER_MAX_COUNTERS ||
        !memory_read(memory, address + offsetof(struct header_counters, items), counters.items,
                     counters.count * sizeof(*counters.items)))
        return false;
    for (u32 i = 0; i < counters.count; i++) {
        counters.items[i].name[sizeof(counters.items[i].name) - 1] = '\0';
        visit(context, counters.items[i].name, counters.items[i].value);
    }
    return true;
}

const struct runtime_ops header_runtime = {.detect = detect,
                                           .attach = attach,
                                           .read_function = read_function,
                                           .line = line,
                                           .read_counters = read_counters};
