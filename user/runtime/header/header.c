/* A runtime that keeps its own frames through include/tracer.h. */
#include "runtime/header/readings.h"

#include "runtime/lines.h"

#include <stdio.h>

#define MAX_TEXT_SIZE 511

struct header_file {
    struct interpreter interpreter;
    u64 root_pointer; /* as linked */
    u64 tell;
    u64 tell_frame;
    u64 watches_frames;
};

static u64 take_address(struct reader *note, struct elf_span span)
{
    u64 here = span.address + (note->next - span.data);

    return here + (s32)reader_unsigned(note, 4);
}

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

            found = found ?: alloc_zeroed(sizeof(*found));
            found->root_pointer = take_address(&note.content, span);
            found->tell = take_address(&note.content, span);
            found->tell_frame = take_address(&note.content, span);
            found->watches_frames = take_address(&note.content, span);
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
    char next = 0, whole[64];

    /* One read serves for most. */
    if (!memory->pieces_size && memory_read(memory, address, whole, sizeof(whole)))
        buffer_add(out, whole, strnlen(whole, sizeof(whole)));
    if (out->size && out->size < sizeof(whole))
        return;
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

static void hooks(const struct interpreter *interpreter, const struct elf_file *file,
                  struct hooks *hooks)
{
    const struct header_file *header = (const struct header_file *)interpreter;
    u64 tell, tell_frame, watches_frames;

    if (!elf_file_offset_of(file, header->tell, &tell) ||
        !elf_file_offset_of(file, header->tell_frame, &tell_frame) ||
        !elf_file_offset_of(file, header->watches_frames, &watches_frames))
        return;
    array_push(&hooks->all,
               {"tracer_tell", tell, .need = HOOK_FOR_STATISTICS, .argument_count = 3});
    array_push(&hooks->all, {"tracer_tell_frame", tell_frame, watches_frames,
                             .need = HOOK_FOR_BUDGETS, .argument_count = 3});
}

const struct runtime_ops header_runtime = {
    .has_no_evaluator = true,
    .detect = detect,
    .attach = attach,
    .read_function = read_function,
    .line = lines_are_positions,
    .context_kind = "context",
    .read_statistics = header_read_statistics,
    .read_report = header_read_report,
    .hooks = hooks,
};
