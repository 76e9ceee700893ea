#include "binary/svm/heap.h"

#include "base/text.h"

#define ALIGNMENT 8
#define LARGEST_NULL_REGION (64 << 20)
#define SMALLEST_NULL_REGION 4096
#define LAST_NAME_FIELD 128
#define LAST_STRING_FIELD 24
#define MAX_STRING_SIZE 1024
#define MAX_CANDIDATES 8

/* Oracle's builds have small references, which count in units of the alignment. */
#define SMALL_REFERENCE 4
#define SMALL_HEADER_FLAG_BITS 5

static struct reader bytes_at(const struct svm_heap *heap, u64 place, u64 size)
{
    struct reader all = reader_over(heap->objects.data, heap->objects.size);

    reader_take(&all, place - heap->first);
    return reader_split(&all, size);
}

u64 svm_number(const struct svm_heap *heap, u64 place, size_t size)
{
    struct reader bytes = bytes_at(heap, place, size);

    return reader_unsigned(&bytes, size);
}

static u64 reference_unit(const struct svm_heap *heap)
{
    return heap->reference_size == SMALL_REFERENCE ? ALIGNMENT : 1;
}

u64 svm_reference(const struct svm_heap *heap, u64 place)
{
    return svm_number(heap, place, heap->reference_size) * reference_unit(heap);
}

static u64 class_of(const struct svm_heap *heap, u64 object)
{
    u64 header = object ? svm_number(heap, object, heap->reference_size) : 0;

    return heap->reference_size == SMALL_REFERENCE ? (header >> SMALL_HEADER_FLAG_BITS) * ALIGNMENT
                                                   : header & -(u64)ALIGNMENT;
}

u32 svm_length(const struct svm_heap *heap, u64 array)
{
    return array ? svm_number(heap, array + heap->array_items - sizeof(u32), sizeof(u32)) : 0;
}

u64 svm_item(const struct svm_heap *heap, u64 array, u64 index)
{
    return index < svm_length(heap, array)
               ? svm_reference(heap, array + heap->array_items + index * heap->reference_size)
               : 0;
}

struct reader svm_bytes(const struct svm_heap *heap, u64 array)
{
    return bytes_at(heap, array + heap->array_items, svm_length(heap, array));
}

/* A string that is not Latin-1 has two bytes for each unit. Nearly every name has an ASCII letter,
 * and so a zero byte, which no name in Latin-1 has. */
bool svm_add_string(const struct svm_heap *heap, u64 string, struct buffer *to)
{
    struct reader units =
        svm_bytes(heap, string ? svm_reference(heap, string + heap->string_bytes) : 0);
    size_t size = reader_left(&units);

    if (!size || size > MAX_STRING_SIZE)
        return false;
    text_add_units(to, units.next, size, memchr(units.next, 0, size) ? 2 : 1);
    return true;
}

bool svm_add_class_name(const struct svm_heap *heap, u64 class, struct buffer *to)
{
    return class && svm_add_string(heap, svm_reference(heap, class + heap->class_name), to);
}

bool svm_is_a(const struct svm_heap *heap, u64 object, const char *ending)
{
    SCOPED struct buffer name = {0};

    return svm_add_class_name(heap, class_of(heap, object), &name) &&
           text_ends_with(buffer_text(&name), ending);
}

u64 svm_next_referrer(const struct svm_heap *heap, u64 object, u64 from)
{
    u64 step = heap->reference_size;
    u32 wanted = object / reference_unit(heap), found;

    for (u64 at = (MAX(from, heap->first) - heap->first + step - 1) & -step;
         at + step <= heap->objects.size; at += step) {
        memcpy(&found, heap->objects.data + at, sizeof(found));
        if (found == wanted && svm_reference(heap, heap->first + at) == object)
            return heap->first + at;
    }
    return 0;
}

/* Under the right base, the class of a class is its own class, and that of bytes is named "[B". */
static bool find_fields(struct svm_heap *heap, u64 bytes)
{
    u64 class_of_classes = class_of(heap, class_of(heap, bytes));
    u8 step = heap->reference_size;

    if (!class_of_classes || class_of(heap, class_of_classes) != class_of_classes)
        return false;
    for (heap->class_name = step; heap->class_name <= LAST_NAME_FIELD; heap->class_name += step)
        for (heap->string_bytes = step; heap->string_bytes <= LAST_STRING_FIELD;
             heap->string_bytes += step)
            if (svm_is_a(heap, bytes, "[B"))
                return true;
    return false;
}

/* `text_at` counts from the start of the section. */
static u64 find_string(struct svm_heap *heap, u64 text_at, size_t length)
{
    for (heap->first = SMALLEST_NULL_REGION; heap->first <= LARGEST_NULL_REGION; heap->first *= 2) {
        u64 bytes = heap->first + text_at - heap->array_items;

        if (svm_length(heap, bytes) != length || !find_fields(heap, bytes))
            continue;

        u64 field = svm_next_referrer(heap, bytes, 0);

        return field ? field - heap->string_bytes : 0;
    }
    return 0;
}

u64 svm_heap_read(struct svm_heap *heap, const struct elf_file *file, const char *text)
{
    struct elf_span objects = elf_file_section(file, SVM_HEAP_SECTION);
    size_t length = strlen(text), at = 0;

    for (int count = 0; objects.data && count < MAX_CANDIDATES; at++) {
        const u8 *found = memmem(objects.data + at, objects.size - at, text, length);

        if (!found)
            break;
        at = found - objects.data;
        count += at % ALIGNMENT == 0;
        for (u8 size = SMALL_REFERENCE; at % ALIGNMENT == 0 && size <= sizeof(u64); size *= 2) {
            *heap = (struct svm_heap){objects, .reference_size = size, .array_items = 2 * size};

            u64 string = find_string(heap, at, length);

            if (string)
                return string;
        }
    }
    return 0;
}
