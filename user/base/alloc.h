/* Allocation that ends the program when memory runs out, so that callers need no error path. */
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

void *alloc_zeroed(size_t size) __attribute__((returns_nonnull));
void *alloc_resize(void *old, size_t size) __attribute__((returns_nonnull));
void *alloc_copy(const void *data, size_t size) __attribute__((returns_nonnull));
char *alloc_text(const char *text) __attribute__((returns_nonnull));
char *alloc_printf(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
char *alloc_vprintf(const char *format, va_list arguments) __attribute__((returns_nonnull));

static inline void alloc_free_first(const void *variable)
{
    free(*(void *const *)variable);
}

/* For a local variable: frees what it holds when it goes out of scope. It may be a pointer, a
 * struct buffer, an ARRAY, or a struct that has nothing else to free and starts with one of those.
 */
#define SCOPED __attribute__((cleanup(alloc_free_first)))
