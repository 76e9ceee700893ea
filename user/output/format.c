#include "output/format.h"

#include <strings.h>

static const struct format formats[] = {
    {"pprof", {".pb.gz", ".pprof"}, pprof_encode, IGNORES_TIME, true},
    {"folded", {".folded"}, folded_encode, IGNORES_TIME, false},
    {"html", {".html"}, html_encode, SHOWS_TIME, false},
    {"svg", {".svg"}, svg_encode, IGNORES_TIME, false},
    {"speedscope", {".speedscope.json"}, speedscope_encode, SHOWS_TIME, false},
    {"trace", {".trace.json"}, trace_events_encode, NEEDS_TIME, false},
};

#define for_each_format(format)                                                                    \
    for (const struct format *format = formats; format < formats + COUNT_OF(formats); format++)

const struct format *format_named(const char *name)
{
    for_each_format (format)
        if (strcasecmp(format->name, name) == 0)
            return format;
    return NULL;
}

static size_t matching_ending(const struct format *format, const char *path)
{
    size_t length = strlen(path);

    for (size_t i = 0; i < COUNT_OF(format->endings) && format->endings[i]; i++) {
        size_t ending_length = strlen(format->endings[i]);

        if (length >= ending_length &&
            strcasecmp(path + length - ending_length, format->endings[i]) == 0)
            return ending_length;
    }
    return 0;
}

const struct format *format_of_path(const char *path)
{
    for_each_format (format)
        if (matching_ending(format, path))
            return format;
    return NULL;
}

char *format_tagged_path(const char *path, const char *tag)
{
    const struct format *format = format_of_path(path);
    size_t stem = strlen(path) - (format ? matching_ending(format, path) : 0);

    return alloc_printf("%.*s.%s%s", (int)stem, path, tag, path + stem);
}

char *format_list_names(void)
{
    struct buffer list = {0};

    for_each_format (format)
        buffer_printf(&list, "%s%s", list.size ? ", " : "", format->name);
    return buffer_text(&list);
}

char *format_list_endings(void)
{
    struct buffer list = {0};

    for_each_format (format)
        for (size_t i = 0; i < COUNT_OF(format->endings) && format->endings[i]; i++)
            buffer_printf(&list, "%s%s", list.size ? ", " : "", format->endings[i]);
    return buffer_text(&list);
}
