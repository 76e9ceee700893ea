#include "input/input.h"

#include "base/text.h"

#include <stdarg.h>
#define ZLIB_CONST
#include <zlib.h>

bool input_refuse(struct input *input, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    if (!input->problem)
        input->problem = alloc_vprintf(format, arguments);
    va_end(arguments);
    return false;
}

bool input_add_sample(struct input *input, struct profile_sample sample)
{
    struct profile *profile = input->profile;
    u32 count = profile_sample_count(profile), marker;
    u64 depth = 0;

    if (!sample.location_count) {
        marker = profile_add_marker(profile, "[no stack]");
        sample.locations = &marker;
        sample.location_count = 1;
    }
    for (size_t i = 0; i < sample.location_count; i++)
        depth += profile_location(profile, sample.locations[i])->line_count;
    if (depth > MAX_INPUT_DEPTH)
        return input_refuse(
            input,
            "a stack is deeper than the limit of %s frames; record it with a lower limit on depth",
            units_count(MAX_INPUT_DEPTH).text);
    for (u32 i = 0; i < profile->sample_type_count; i++) {
        if (sample.values[i] < 0)
            return input_refuse(input, "it has negative values, as a difference has; give the two "
                                       "profiles themselves, one of them with --base");
        if (__builtin_add_overflow(input->totals[i], sample.values[i], &input->totals[i]))
            return input_refuse(input, "its values add up to more than 63 bits hold; check the "
                                       "program that wrote it");
    }
    profile_add_sample(profile, &sample);
    input->frame_count += profile_sample_count(profile) > count ? depth : 0;
    return input->frame_count <= MAX_INPUT_FRAMES ||
           input_refuse(input,
                        "its stacks have more than the limit of %s frames; record shorter periods",
                        units_count(MAX_INPUT_FRAMES).text);
}

struct input input_finish(struct input input)
{
    if (input.problem) {
        profile_free(input.profile);
        input.profile = NULL;
    } else if (profile_has_kind(input.profile, FUNCTION_PLAIN) &&
               !profile_has_kind(input.profile, FUNCTION_SCRIPT) &&
               !profile_has_kind(input.profile, FUNCTION_NATIVE)) {
        input.profile->identity = SAME_NAME;
    }
    return input;
}

enum function_kind input_kind_by_name(const char *name)
{
    return *name == '[' && text_ends_with(name, "]") ? FUNCTION_MARKER : FUNCTION_PLAIN;
}

void input_free(struct input *input)
{
    profile_free(input->profile);
    free(input->problem);
    *input = (struct input){0};
}

static bool starts_with(const void *data, size_t size, const char two_bytes[2])
{
    return size >= 2 && memcmp(data, two_bytes, 2) == 0;
}

/* Reads every member, as gzip does. */
static bool inflate_all(struct input *input, const void *data, size_t size, struct buffer *out)
{
    const int gzip_window_bits = 15 + 16;
    z_stream stream = {.next_in = data, .avail_in = size};
    int result = inflateInit2(&stream, gzip_window_bits);

    while (result == Z_OK && out->size <= MAX_INPUT_SIZE) {
        u8 chunk[1 << 16];

        stream.next_out = chunk;
        stream.avail_out = sizeof(chunk);
        result = inflate(&stream, Z_NO_FLUSH);
        buffer_add(out, chunk, sizeof(chunk) - stream.avail_out);
        if (result == Z_STREAM_END && stream.avail_in)
            result = inflateReset(&stream);
    }
    if (out->size > MAX_INPUT_SIZE)
        input_refuse(input, "it inflates past the limit of %d MiB; record shorter periods",
                     MAX_INPUT_MIB);
    else if (result == Z_BUF_ERROR)
        input_refuse(input,
                     "it is truncated, in the middle of its gzip stream; copy or record it again");
    else if (result != Z_STREAM_END)
        input_refuse(input, "its gzip stream is damaged (%s); copy or record it again",
                     stream.msg ?: zError(result));
    inflateEnd(&stream);
    return !input->problem;
}

/* From gperftools, jemalloc and early Go. They hold addresses, which only the binary can name. */
static bool is_older_pprof(const void *data, size_t size)
{
    static const char *const texts[] = {
        "heap profile:",         "heap_v2/",       "goroutine profile:",
        "threadcreate profile:", "--- contention", "--- mutex:",
        "--- threadz",           "--- heapz",      "--- symbol"};
    static const u64 cpu_64[] = {0, 3, 0};
    static const u32 cpu_32[] = {0, 3, 0};

    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (size >= strlen(texts[i]) && memcmp(data, texts[i], strlen(texts[i])) == 0)
            return true;
    return size >= sizeof(cpu_64) &&
           (memcmp(data, cpu_64, sizeof(cpu_64)) == 0 || memcmp(data, cpu_32, sizeof(cpu_32)) == 0);
}

static struct input parse_inflated(const void *data, size_t size)
{
    bool is_utf16 = starts_with(data, size, "\xff\xfe") || starts_with(data, size, "\xfe\xff");
    struct input refused = {0};

    if (is_older_pprof(data, size)) {
        input_refuse(&refused, "it is in one of pprof's older formats; convert it with "
                               "`pprof -proto PROGRAM FILE >profile.pb.gz`");
        return refused;
    }
    /* Every pprof file has a zero byte: the length of its first string. */
    if (size && !is_utf16 && memchr(data, 0, size))
        return input_parse_pprof(data, size);
    return input_parse_folded(data, size);
}

struct input input_parse(const void *data, size_t size)
{
    SCOPED struct buffer inflated = {0};
    struct input input = {0};

    if (size > MAX_INPUT_SIZE)
        input_refuse(&input, "it is larger than the limit of %d MiB; record shorter periods",
                     MAX_INPUT_MIB);
    else if (!starts_with(data, size, "\x1f\x8b"))
        input = parse_inflated(data, size);
    else if (inflate_all(&input, data, size, &inflated))
        input = parse_inflated(inflated.data, inflated.size);
    return input;
}
