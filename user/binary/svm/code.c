#include "binary/svm/code.h"

#define CODE_NAME "image code"
#define INDEX_STEP 256
#define MAX_METHOD_SIZE (4 << 20)
#define MAX_CANDIDATES 8

/* The object that describes the code has these before its first reference. */
#define ADDRESS_FIELD (-40)
#define SIZE_FIELD (-32)

enum reference {
    REFERENCE_OWN_FIELDS, /* an array whose second item is the code's name */
    REFERENCE_INDEX,
    REFERENCE_ENTRIES,
    REFERENCE_STACK_MAPS,
    REFERENCE_FRAMES,
    REFERENCE_CONSTANTS,
    REFERENCE_NAME_TABLES,
};

enum size_flag {
    SIZE_STARTS_METHOD = 1,
    SIZE_IS_CALLED_FROM_C = 2,
    SIZE_FLAGS = 7,
};

enum frames_kind {
    FRAMES_NONE,
    FRAMES_OF_DEOPTIMISED,
    FRAMES_OF_CALL,
    FRAMES_OF_METHOD,
};

struct svm_entry svm_entries_from(const struct svm_code *code, u32 offset)
{
    struct svm_entry entry = {code->entries, .next_offset = offset - offset % INDEX_STEP};
    struct reader index = code->index;

    reader_take(&index, offset / INDEX_STEP * sizeof(u32));
    reader_take(&entry.rest, reader_unsigned(&index, sizeof(u32)));
    if (index.failed)
        entry.rest.next = entry.rest.end;
    return entry;
}

/* Each pair of bits in an entry's first byte tells the size of one of its fields. */
bool svm_next_entry(const struct svm_code *code, struct svm_entry *entry)
{
    static const u8 sizes[] = {0, 1, 2, 4}, stack_map_sizes[] = {0, 0, 2, 4};
    struct reader *rest = &entry->rest;

    if (!reader_left(rest))
        return false;

    u8 flags = reader_byte(rest), distance = reader_byte(rest), kind = flags >> 6;
    u32 size = reader_unsigned(rest, sizes[flags & 3]);

    reader_take(rest, sizes[flags >> 2 & 3] + stack_map_sizes[flags >> 4 & 3]);
    entry->frames = reader_unsigned(rest, kind ? sizeof(u32) : 0);
    reader_take(rest, kind == FRAMES_OF_DEOPTIMISED && code->has_result_byte);
    entry->offset = entry->next_offset;
    entry->next_offset += distance;
    entry->starts_method = size & SIZE_STARTS_METHOD;
    entry->has_frames = kind != FRAMES_NONE;
    entry->follows_call = entry->has_frames && kind != FRAMES_OF_METHOD;
    if (size) {
        entry->frame_size = size & ~SIZE_FLAGS;
        entry->is_called_from_c = size & SIZE_IS_CALLED_FROM_C;
    }
    if (!distance)
        rest->next = rest->end;
    return !rest->failed;
}

bool svm_find_method(const struct svm_code *code, u32 offset, struct svm_entry *entry)
{
    bool is_found = false;

    for (u32 last = offset; !is_found && offset < code->size && offset - last < MAX_METHOD_SIZE;
         last -= last % INDEX_STEP + 1) {
        struct svm_entry next = svm_entries_from(code, last);

        while (svm_next_entry(code, &next) && next.offset <= last) {
            if (next.starts_method)
                *entry = next;
            is_found |= next.starts_method;
        }
        if (last < INDEX_STEP)
            break;
    }
    return is_found;
}

/* A wrong idea of the format would soon lose step with the index. */
static bool entries_match_index(const struct svm_code *code)
{
    struct svm_entry entry = svm_entries_from(code, 0);
    u32 matched = 0;

    do {
        if (entry.next_offset == matched * INDEX_STEP &&
            entry.rest.next == svm_entries_from(code, entry.next_offset).rest.next)
            matched++;
    } while (svm_next_entry(code, &entry) && entry.frame_size &&
             entry.offset < matched * INDEX_STEP);
    return !reader_left(&entry.rest) && !entry.rest.failed && matched &&
           (u64)(matched + 1) * INDEX_STEP >= code->size;
}

/* Some linkers leave the word empty, for the loader to fill in. */
static u64 address_at(const struct svm_code *code, u64 place)
{
    struct elf_span relocations = elf_file_section(code->file, ".rela.dyn");
    u64 address = svm_number(&code->heap, place, sizeof(u64));
    Elf64_Rela relocation;

    for (size_t at = 0; !address && at + sizeof(relocation) <= relocations.size;
         at += sizeof(relocation)) {
        memcpy(&relocation, relocations.data + at, sizeof(relocation));
        if (relocation.r_offset == code->heap.objects.address + place - code->heap.first)
            address = relocation.r_addend;
    }
    return address;
}

static bool read_description(struct svm_code *code, u64 references)
{
    const struct svm_heap *heap = &code->heap;
    struct reader tables[REFERENCE_CONSTANTS];

    for (u64 i = REFERENCE_INDEX; i < COUNT_OF(tables); i++) {
        u64 array = svm_reference(heap, references + i * heap->reference_size);

        if (!svm_is_a(heap, array, "[B"))
            return false;
        tables[i] = svm_bytes(heap, array);
    }
    code->index = tables[REFERENCE_INDEX];
    code->entries = tables[REFERENCE_ENTRIES];
    code->frames = tables[REFERENCE_FRAMES];
    code->name_tables = references + (u64)REFERENCE_NAME_TABLES * heap->reference_size;
    code->address = address_at(code, references + ADDRESS_FIELD);
    code->size = svm_number(heap, references + SIZE_FIELD, sizeof(u32));
    if (!code->size || elf_file_span_at(code->file, code->address).size < code->size)
        return false;
    code->has_result_byte = false;
    if (entries_match_index(code))
        return true;
    code->has_result_byte = true;
    return entries_match_index(code);
}

/* Nothing points at the description but what it holds, so the references are followed backwards. */
bool svm_code_read(struct svm_code *code, const struct elf_file *file)
{
    const struct svm_heap *heap = &code->heap;
    u64 item = 0;

    *code = (struct svm_code){.file = file};

    u64 name = svm_heap_read(&code->heap, file, CODE_NAME);

    for (int count = 0;
         name && count < MAX_CANDIDATES && (item = svm_next_referrer(heap, name, item + 1));
         count++) {
        u64 array = item - heap->reference_size - heap->array_items;
        u64 references = svm_is_a(heap, array, ".Object;") ? svm_next_referrer(heap, array, 0) : 0;

        if (references && read_description(code, references))
            return true;
    }
    *code = (struct svm_code){0};
    return false;
}
