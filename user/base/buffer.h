/* Bytes that grow. A zeroed buffer is empty. */
#pragma once

#include "base/alloc.h"
#include "types.h"

struct buffer {
    char *data;
    size_t size;
    size_t capacity;
};

void buffer_add(struct buffer *buffer, const void *data, size_t size);
void buffer_add_byte(struct buffer *buffer, u8 byte);
void buffer_add_text(struct buffer *buffer, const char *text);
void buffer_add_number(struct buffer *buffer, u64 number); /* many times faster than printf */
void buffer_printf(struct buffer *buffer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The contents as a C string, which the buffer still owns. */
char *buffer_text(struct buffer *buffer);
void buffer_free(struct buffer *buffer);

/* The head of a `for` over strings that lie one after another, as in /proc/PID/environ. Call
 * buffer_text() first, in case the last one has no zero byte. */
#define EACH_STRING(text, buffer)                                                                  \
    const char *text = (buffer)->data;                                                             \
    (text) && (text) < (buffer)->data + (buffer)->size;                                            \
    (text) += strlen(text) + 1

/* Appends a whole file, also one of /proc, or stops once it has more than `limit` bytes. A null
 * path is standard input. Returns a negative errno on failure. */
int buffer_read_up_to(struct buffer *buffer, const char *path, size_t limit);

#define buffer_read_file(buffer, path) buffer_read_up_to(buffer, path, SIZE_MAX)
