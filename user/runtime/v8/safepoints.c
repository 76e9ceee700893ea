#include "runtime/v8/safepoints.h"

#include "arch_runtimes.h"

#define SEARCHED_CODE 2048
#define MAGLEV_HEADER 16
#define ENTRY_ITEMS 3
#define ENTRY_TRANSLATION 1
#define LAST_INTERPRETED_FRAME 1 /* among the operations of a translation */
#define MAX_OPERATIONS (1 << 20)

struct listed_safepoint {
    struct v8_safepoint point;
    u32 exit;
};

struct safepoints {
    ARRAY(struct listed_safepoint) all; /* in the order of the code */
};

static struct safepoints read_safepoints(struct v8 v8, const struct v8_code *code)
{
    u64 table = code->start + code->size, header = v8.layout->safepoints_header;
    u32 count = memory_u32(v8.memory, table + header - 8);
    u32 form = memory_u32(v8.memory, table + header - 4);
    u32 address_size = form >> 4 & 7, index_size = form >> 7 & 7;
    u32 entry_size = 2 * address_size + index_size + (form >> 1 & 7) + code->is_maglev;
    struct safepoints safepoints = {0};
    SCOPED struct buffer bytes = {0};

    if ((form & 1) && count <= V8_MAX_TABLE_SIZE / 32)
        memory_append(v8.memory, table + (code->is_maglev ? MAGLEV_HEADER : header),
                      (size_t)count * entry_size, &bytes);
    for (struct reader entries = reader_over(bytes.data, bytes.size); reader_left(&entries);) {
        struct reader entry = reader_split(&entries, entry_size);
        u32 original = reader_unsigned(&entry, address_size);
        u32 index = reader_unsigned(&entry, index_size) - 1;

        if ((s32)index >= 0)
            array_push(&safepoints.all,
                       {{original, (s32)index}, reader_unsigned(&entry, address_size) - 1});
    }
    return safepoints;
}

struct v8_safepoint v8_find_safepoint(struct v8 v8, const struct v8_code *code, u32 offset)
{
    SCOPED struct safepoints safepoints = read_safepoints(v8, code);
    struct v8_safepoint found = {0, -1};

    array_for_each (listed, &safepoints.all)
        if (listed->point.return_offset == offset || listed->exit == offset)
            found = listed->point;
    return found;
}

/* A part of the code. */
struct window {
    u32 start, end;
    u8 bytes[2 * SEARCHED_CODE + sizeof(u64)];
};

static u64 code_at(const struct window *window, u32 offset)
{
    u64 code;

    memcpy(&code, &window->bytes[offset - window->start], sizeof(code));
    return code;
}

/* The checks that can fail are the jumps to the first exits. No other bytes are likely to read so.
 */
static void add_checks(struct v8 v8, const struct v8_code *code, const struct window *window,
                       u32 offset, struct v8_neighbours *near)
{
    u64 first = v8.layout->shared_index + V8_DATA_FIRST_EXIT;
    u32 first_exit = v8_integer(v8_item(v8, code->data, first));
    u32 count = v8_integer(v8_item(v8, code->data, first + 1));

    for (u32 at = window->start; at < window->end; at++) {
        s32 distance = v8_jump_distance(code_at(window, at));
        u32 exit = at + distance - first_exit;
        struct v8_safepoint check = {at, (s32)(exit / V8_EXIT_SIZE)};

        if (!distance || exit % V8_EXIT_SIZE || exit / V8_EXIT_SIZE >= count)
            continue;
        if (at < offset && at > near->before.return_offset)
            near->before = check;
        if (at >= offset && (near->after.entry < 0 || at < near->after.return_offset))
            near->after = check;
    }
}

/* Within a loop, what lies outside it is no neighbour. */
static void follow_loop(const struct window *window, u32 offset, struct v8_neighbours *near)
{
    u32 before = near->before.return_offset;
    u32 after = near->after.entry < 0 ? UINT32_MAX : near->after.return_offset;

    for (u32 at = offset; at < window->end; at++) {
        s32 distance = v8_loop_distance(code_at(window, at));

        if (distance >= 0 || at + distance > offset)
            continue;
        if (at < after && at + distance <= before)
            near->after = near->before;
        else if (at > after && at + distance > before)
            near->before = near->after;
        return;
    }
}

struct v8_neighbours v8_find_neighbours(struct v8 v8, const struct v8_code *code, u32 offset)
{
    struct window window = {
        offset - MIN(offset, SEARCHED_CODE), MIN(code->size, offset + SEARCHED_CODE), {0}};
    SCOPED struct safepoints calls = read_safepoints(v8, code);
    struct v8_neighbours near = {{0, -1}, {0, -1}};
    size_t rank = array_rank(&calls.all, point.return_offset, offset);

    if (rank && calls.all.items[rank - 1].point.return_offset >= window.start)
        near.before = calls.all.items[rank - 1].point;
    if (rank < calls.all.count && calls.all.items[rank].point.return_offset < window.end)
        near.after = calls.all.items[rank].point;
    if (memory_read(v8.memory, code->start + window.start, window.bytes,
                    window.end - window.start)) {
        add_checks(v8, code, &window, offset, &near);
        follow_loop(&window, offset, &near);
    }
    return near;
}

u64 v8_literal(struct v8 v8, const struct v8_code *code, s32 index)
{
    return v8_item(v8, v8_item(v8, code->data, v8.layout->literals_index), (u32)index) &
           ~(u64)V8_WEAK_BIT;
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
