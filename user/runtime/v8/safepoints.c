#include "runtime/v8/safepoints.h"

#define WEAK_BIT 2
#define MAGLEV_HEADER 16
#define ENTRY_ITEMS 3
#define ENTRY_TRANSLATION 1
#define LAST_INTERPRETED_FRAME 1 /* among the operations of a translation */
#define MAX_OPERATIONS (1 << 20)

struct v8_safepoint v8_find_safepoint(struct v8 v8, const struct v8_code *code, u32 offset)
{
    u64 table = code->start + code->size, header = v8.layout->safepoints_header;
    u32 count = memory_u32(v8.memory, table + header - 8);
    u32 form = memory_u32(v8.memory, table + header - 4);
    u32 address_size = form >> 4 & 7, index_size = form >> 7 & 7;
    u32 entry_size = 2 * address_size + index_size + (form >> 1 & 7) + code->is_maglev;
    SCOPED struct buffer bytes = {0};

    if ((form & 1) && count <= V8_MAX_TABLE_SIZE / 32)
        memory_append(v8.memory, table + (code->is_maglev ? MAGLEV_HEADER : header),
                      (size_t)count * entry_size, &bytes);
    for (struct reader entries = reader_over(bytes.data, bytes.size); reader_left(&entries);) {
        struct reader entry = reader_split(&entries, entry_size);
        u32 original = reader_unsigned(&entry, address_size);
        u32 index = reader_unsigned(&entry, index_size) - 1;

        if (original == offset || reader_unsigned(&entry, address_size) == offset + 1)
            return (struct v8_safepoint){original, (s32)index};
    }
    return (struct v8_safepoint){0, -1};
}

u64 v8_literal(struct v8 v8, const struct v8_code *code, s32 index)
{
    return v8_item(v8, v8_item(v8, code->data, v8.layout->literals_index), (u32)index) &
           ~(u64)WEAK_BIT;
}

/* One step of the program that rebuilds the frames. */
struct operation {
    u32 code;
    u64 operands[2]; /* its first */
};

static struct operation next_operation(struct reader *program, const char *operand_counts)
{
    struct operation operation = {.code = reader_byte(program)};
    int count = operation.code < strlen(operand_counts) ? operand_counts[operation.code] - '0' : 0;

    for (int i = 0; i < count; i++) {
        u64 operand = reader_uleb(program);

        if (i < (int)COUNT_OF(operation.operands))
            operation.operands[i] = operand;
    }
    return operation;
}

static s32 signed_operand(u64 operand)
{
    return (s32)(operand & 1 ? -(operand >> 1) : operand >> 1);
}

/* A translation starts with the distance to an earlier one, and may take runs of its operations
 * from the same places in that. The last operation says so, and any code above it is such a count.
 */
struct v8_resumed_frames v8_read_resumed_frames(struct v8 v8, const struct v8_code *code, s32 entry)
{
    const char *counts = v8.layout->operand_counts;
    const u32 repeat = strlen(counts) - 1, begin = strstr(counts, "033") - counts + 1;
    u64 item = v8.layout->shared_index + V8_DATA_ENTRIES + (u64)entry * ENTRY_ITEMS;
    u32 start = v8_integer(v8_item(v8, code->data, item + ENTRY_TRANSLATION));
    struct v8_resumed_frames frames = {0};
    SCOPED struct buffer bytes = {0};

    if (!v8_read_bytes(v8, v8_item(v8, code->data, 0), &bytes) || start >= bytes.size)
        return frames;

    struct reader own = reader_over(bytes.data + start, bytes.size - start);
    struct operation first = next_operation(&own, counts);

    if (first.code - begin > 1 || first.operands[0] > start)
        return frames;
    start -= first.operands[0];

    struct reader earlier = reader_over(bytes.data + start, bytes.size - start);

    next_operation(&earlier, counts);
    for (u64 i = 0, repeats = 0; i < MAX_OPERATIONS && (repeats || reader_left(&own)); i++) {
        struct operation theirs = next_operation(&earlier, counts);
        struct operation operation = repeats ? theirs : next_operation(&own, counts);

        if (!repeats && operation.code >= repeat) {
            repeats = operation.code > repeat ? operation.code - repeat - 1 : operation.operands[0];
            operation = theirs;
        }
        repeats -= repeats > 0;
        if (operation.code - begin <= 1)
            break;
        if (operation.code <= LAST_INTERPRETED_FRAME)
            array_push(&frames.all, {v8_literal(v8, code, signed_operand(operation.operands[1])),
                                     signed_operand(operation.operands[0])});
    }
    return frames;
}
