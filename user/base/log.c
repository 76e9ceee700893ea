#include "base/log.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static bool verbose;
static bool progress_is_shown;
static bool is_holding;
static struct buffer held, last_held;

void log_set_verbose(bool value)
{
    verbose = value;
}

bool log_is_verbose(void)
{
    return verbose;
}

void log_hold(bool holds)
{
    is_holding = holds;
    if (held.size)
        fwrite(held.data, 1, held.size, stderr);
    buffer_free(&held);
    buffer_free(&last_held);
}

const char *log_last_held(void)
{
    return buffer_text(&last_held);
}

static void hold(const struct buffer *line)
{
    buffer_add(&held, line->data, line->size);
    last_held.size = 0;
    buffer_add(&last_held, line->data, line->size - 1);
}

static void emit(const char *prefix, bool is_progress, const char *format, va_list arguments)
{
    SCOPED struct buffer line = {0};

    if (progress_is_shown)
        buffer_add_text(&line, "\r\033[K");
    buffer_add_text(&line, prefix);
    text_vprintf_printable(&line, format, arguments);
    if (!is_progress)
        buffer_add_byte(&line, '\n');
    if (!is_holding)
        fwrite(line.data, 1, line.size, stderr);
    else if (!is_progress)
        hold(&line);
    progress_is_shown = is_progress && !is_holding;
}

#define DEFINE_LOG(name, prefix, is_progress, condition)                                           \
    void name(const char *format, ...)                                                             \
    {                                                                                              \
        va_list arguments;                                                                         \
                                                                                                   \
        va_start(arguments, format);                                                               \
        if (condition)                                                                             \
            emit(prefix, is_progress, format, arguments);                                          \
        va_end(arguments);                                                                         \
    }

DEFINE_LOG(log_error, "tracer: error: ", false, true)
DEFINE_LOG(log_warning, "tracer: warning: ", false, true)
DEFINE_LOG(log_info, "tracer: ", false, true)
DEFINE_LOG(log_debug, "tracer: debug: ", false, verbose)
DEFINE_LOG(log_plain, "", false, true)
DEFINE_LOG(log_progress, "tracer: ", true, isatty(STDERR_FILENO))
