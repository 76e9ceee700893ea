#include "binary/svm/frames.h"

#define MAX_FRAMES 4096

/* A list that starts with this also has the values of each frame's variables. */
#define WITH_VALUES (-1)
#define NO_MORE_FRAMES 3
#define NO_MORE_FRAMES_BEFORE_23_1 (-1)
#define VALUE_TYPE_MASK 7
#define TYPES_WITH_A_NUMBER 0x5e

struct decoder {
    const struct svm_names *names;
    struct svm_frame *frames;
    size_t count; /* also of those that have been dropped */
    bool has_failed;
};

static u64 read_unsigned(struct reader *stream)
{
    const u32 lowest_with_more = 192, bits = 6, longest = 11;
    u64 sum = 0;

    for (u32 i = 0; i < longest; i++) {
        u64 byte = reader_byte(stream);

        sum += byte << bits * i;
        if (byte < lowest_with_more)
            break;
    }
    return sum;
}

static s64 read_signed(struct reader *stream)
{
    u64 value = read_unsigned(stream);

    return (s32)(value >> 1 ^ -(value & 1));
}

static struct reader stream_at(const struct decoder *decoder, u64 offset)
{
    struct reader stream = decoder->names->code.frames;

    reader_take(&stream, offset);
    return stream;
}

u8 svm_index_size(const struct svm_names *names, u64 array)
{
    return svm_length(&names->code.heap, array) >= UINT16_MAX ? sizeof(u32) : sizeof(u16);
}

static void add(struct decoder *decoder, u64 class, u64 name, s64 line)
{
    const struct svm_names *names = decoder->names;

    decoder->has_failed |= decoder->count == MAX_FRAMES ||
                           class >= svm_length(&names->code.heap, names->classes) ||
                           name >= svm_length(&names->code.heap, names->method_names);
    if (decoder->count >= MAX_INLINE_DEPTH)
        memmove(decoder->frames, decoder->frames + 1,
                (MAX_INLINE_DEPTH - 1) * sizeof(*decoder->frames));
    decoder->frames[MIN(decoder->count, MAX_INLINE_DEPTH - 1)] =
        (struct svm_frame){class, name, MAX(line, 0)};
    decoder->count++;
}

static void add_by_number(struct decoder *decoder, u32 method, s64 line)
{
    const struct svm_names *names = decoder->names;
    struct reader row = names->methods;

    reader_take(&row, (u64)method * names->method_size);

    u64 class = reader_unsigned(&row, svm_index_size(names, names->classes));
    u64 name = reader_unsigned(&row, svm_index_size(names, names->method_names));

    decoder->has_failed |= row.failed;
    add(decoder, class, name, line);
}

/* Returns false after the last frame. `successor` is where the next one is, if that is elsewhere.
 */
static bool read_plain_frame(struct decoder *decoder, struct reader *stream, s64 first,
                             s64 *successor)
{
    enum svm_format format = decoder->names->format;
    s64 name = format == SVM_FORMAT_24_1 ? 0 : read_signed(stream), line = read_signed(stream);
    s64 true_line = llabs(line) - (format == SVM_FORMAT_22_3 ? 2 : 3);
    bool has_successor = name < 0;

    if (format == SVM_FORMAT_24_1) {
        has_successor = read_signed(stream) < 0;
        add_by_number(decoder, first, true_line);
    } else {
        for (int number = SVM_FORMAT_22_3; number < (int)format; number++)
            read_unsigned(stream);
        add(decoder, first, has_successor ? -name - 1 : name, true_line);
    }
    *successor = has_successor ? read_signed(stream) : -1;
    decoder->has_failed |= stream->failed || !line;
    return line > 0 && !decoder->has_failed;
}

/* Frames that many lists have are stored once, and referred to by a negative number. */
static void read_plain_list(struct decoder *decoder, struct reader list)
{
    s64 successor = -1;

    for (bool has_more = true; has_more;) {
        struct reader elsewhere = stream_at(decoder, MAX(successor, 0));
        struct reader *stream = successor < 0 ? &list : &elsewhere;
        s64 first = read_signed(stream);

        if (first < 0) {
            elsewhere = stream_at(decoder, -(first + 2));
            stream = &elsewhere;
            first = read_signed(stream);
        }
        has_more = read_plain_frame(decoder, stream, first, &successor);
    }
}

static void skip_values(struct reader *list)
{
    for (u64 left = read_unsigned(list); left && !list->failed; left--)
        if (TYPES_WITH_A_NUMBER >> (reader_byte(list) & VALUE_TYPE_MASK) & 1)
            read_unsigned(list);
}

static void read_list_with_values(struct decoder *decoder, struct reader *list)
{
    const int counts_and_target = 4;
    enum svm_format format = decoder->names->format;

    while (!decoder->has_failed &&
           (format < SVM_FORMAT_23_1 ? read_signed(list) != NO_MORE_FRAMES_BEFORE_23_1
                                     : read_unsigned(list) != NO_MORE_FRAMES)) {
        for (int i = 0; i < counts_and_target; i++)
            read_unsigned(list);
        skip_values(list);
        /* The objects that were never allocated come with the first frame. */
        for (u64 left = decoder->count ? 0 : read_unsigned(list); left && !list->failed; left--)
            skip_values(list);

        s64 first = read_signed(list), second = read_signed(list);

        if (format == SVM_FORMAT_24_1) {
            add_by_number(decoder, first, second);
        } else {
            add(decoder, first, second, read_signed(list));
            read_unsigned(list); /* the method's number */
        }
        decoder->has_failed |= list->failed;
    }
}

size_t svm_frames_read(const struct svm_names *names, u32 offset,
                       struct svm_frame frames[MAX_INLINE_DEPTH])
{
    struct decoder decoder = {names, frames, .count = 0};
    struct reader list = stream_at(&decoder, offset), rest = list;

    if (read_signed(&rest) == WITH_VALUES)
        read_list_with_values(&decoder, &rest);
    else
        read_plain_list(&decoder, list);
    return decoder.has_failed ? 0 : MIN(decoder.count, MAX_INLINE_DEPTH);
}
