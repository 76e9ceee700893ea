#include "binary/eh_frame.h"

#include <dwarf.h>

#define LONG_RECORD 0xffffffff

static u64 read_encoded(struct reader *reader, u8 encoding, const struct elf_span *section)
{
    u64 base = 0;

    if ((encoding & 0x70) == DW_EH_PE_pcrel)
        base = section->address + (reader->next - section->data);
    switch (encoding & 0x0f) {
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return base + reader_unsigned(reader, 8);
    case DW_EH_PE_udata4:
        return base + reader_unsigned(reader, 4);
    case DW_EH_PE_sdata4:
        return base + (s32)reader_unsigned(reader, 4);
    case DW_EH_PE_udata2:
        return base + reader_unsigned(reader, 2);
    case DW_EH_PE_sdata2:
        return base + (s16)reader_unsigned(reader, 2);
    case DW_EH_PE_uleb128:
        return base + reader_uleb(reader);
    case DW_EH_PE_sleb128:
        return base + reader_sleb(reader);
    default:
        reader->failed = true;
        return 0;
    }
}

/* Section headers can be stripped too. The loader's way to the data is a segment. */
static struct elf_span locate(const struct elf_file *file)
{
    struct elf_span section = elf_file_section(file, ".eh_frame");

    array_for_each (segment, &file->segments) {
        if (section.data || segment->p_type != PT_GNU_EH_FRAME)
            continue;

        struct elf_span header = elf_file_span_at(file, segment->p_vaddr);
        struct reader reader = reader_over(header.data, header.size);
        u8 encoding = reader_unsigned(&reader, 4) >> 8;
        u64 address = read_encoded(&reader, encoding, &header);

        if (!reader.failed)
            section = elf_file_span_at(file, address);
    }
    return section;
}

/* `id_size` is set to the size of the record's first field. */
static struct reader next_record(const struct eh_frame *frame, struct reader *section,
                                 size_t *id_size)
{
    u64 size = reader_unsigned(section, 4);

    *id_size = size == LONG_RECORD && frame->is_for_debuggers ? 8 : 4;
    return reader_split(section, size == LONG_RECORD ? reader_unsigned(section, 8) : size);
}

static void read_common(const struct eh_frame *frame, struct cfi_common *common,
                        const struct elf_span *section, u64 offset)
{
    struct reader rest = reader_over(section->data + offset, section->size - offset);
    size_t id_size;
    struct reader record = next_record(frame, &rest, &id_size);
    u32 id = reader_unsigned(&record, id_size);
    u8 version = reader_byte(&record);
    const char *augmentation = reader_text(&record);

    if (id != (frame->is_for_debuggers ? UINT32_MAX : 0) ||
        (version != 1 && version != 3 && version != 4) || (*augmentation && *augmentation != 'z'))
        return;
    reader_take(&record, version == 4 ? 2 : 0); /* the sizes of an address and of a segment */
    common->code_alignment = reader_uleb(&record);
    common->data_alignment = reader_sleb(&record);
    common->return_register = version == 1 ? reader_byte(&record) : reader_uleb(&record);
    common->has_augmentation = *augmentation;
    if (common->has_augmentation) {
        struct reader data = reader_split(&record, reader_uleb(&record));

        for (const char *letter = augmentation + 1; *letter; letter++) {
            if (*letter == 'R')
                common->address_encoding = reader_byte(&data);
            else if (*letter == 'L')
                reader_byte(&data);
            else if (*letter == 'P')
                read_encoded(&data, reader_byte(&data), section);
            else if (*letter == 'S')
                common->is_signal = true;
        }
    }
    common->instructions = record;
    common->is_valid = !record.failed;
}

static void read_function(struct eh_frame *frame, const struct elf_span *section,
                          struct reader *record, size_t id_size)
{
    u64 here = record->next - section->data;
    u64 link = reader_unsigned(record, id_size);
    u64 offset = frame->is_for_debuggers ? link : here - link;
    bool added;

    if (offset >= section->size || offset == here)
        return;

    struct cfi_common *common = table_put(&frame->commons, &offset, sizeof(offset), &added);

    if (added)
        read_common(frame, common, section, offset);
    if (!common->is_valid)
        return;

    u64 address = read_encoded(record, common->address_encoding, section);
    u64 size = read_encoded(record, common->address_encoding & 0x0f, section);

    if (common->has_augmentation)
        reader_take(record, reader_uleb(record));
    /* The linker leaves the functions that it discarded at address 0. */
    if (record->failed || !address || !size || size > UINT32_MAX ||
        reader_left(record) > UINT32_MAX)
        return;
    array_push(&frame->functions, {address, size, reader_left(record), record->next, common});
}

/* BOLT leaves an end mark in the middle, so only a section without a known size ends at one. */
static void read_section(struct eh_frame *frame, struct elf_span section, bool has_size)
{
    struct reader records = reader_over(section.data, section.size);
    size_t id_size;

    frame->commons = TABLE_OF(struct cfi_common);
    while (reader_left(&records)) {
        struct reader record = next_record(frame, &records, &id_size);

        if (reader_left(&record))
            read_function(frame, &section, &record, id_size);
        else if (!has_size)
            break;
    }
    array_sort_by(&frame->functions, address);
}

void eh_frame_read(struct eh_frame *frame, const struct elf_file *file)
{
    *frame = (struct eh_frame){0};
    read_section(frame, locate(file), elf_file_section(file, ".eh_frame").data);
}

void debug_frame_read(struct eh_frame *frame, const struct elf_file *file)
{
    *frame = (struct eh_frame){.is_for_debuggers = true};
    read_section(frame, elf_file_inflate_section(file, ".debug_frame", &frame->inflated), true);
}

void eh_frame_free(struct eh_frame *frame)
{
    array_free(&frame->functions);
    table_free(&frame->commons);
    free(frame->inflated);
}
