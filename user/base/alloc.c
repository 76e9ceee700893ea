#include "base/alloc.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *checked(void *memory)
{
    if (!memory) {
        fputs("tracer: out of memory; record for less time, or at a lower frequency\n", stderr);
        exit(1);
    }
    return memory;
}

void *alloc_zeroed(size_t size)
{
    return checked(calloc(1, MAX(size, 1)));
}

void *alloc_resize(void *old, size_t size)
{
    return checked(realloc(old, MAX(size, 1)));
}

void *alloc_copy(const void *data, size_t size)
{
    void *copy = alloc_zeroed(size);

    return size ? memcpy(copy, data, size) : copy;
}

char *alloc_text(const char *text)
{
    return checked(strdup(text));
}

char *alloc_vprintf(const char *format, va_list arguments)
{
    char *text;

    return checked(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *alloc_printf(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *text = alloc_vprintf(format, arguments);
    va_end(arguments);
    return text;
}
