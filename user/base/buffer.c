#include "base/buffer.h"

#include "base/array.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

static char *make_room(struct buffer *buffer, size_t size)
{
    buffer->data = array_grow(buffer->data, &buffer->capacity, buffer->size + size + 1, 1);
    return buffer->data + buffer->size;
}

void buffer_add(struct buffer *buffer, const void *data, size_t size)
{
    if (size)
        memcpy(make_room(buffer, size), data, size);
    buffer->size += size;
}

void buffer_add_byte(struct buffer *buffer, u8 byte)
{
    *make_room(buffer, 1) = (char)byte;
    buffer->size++;
}

void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text, strlen(text));
}

void buffer_add_number(struct buffer *buffer, u64 number)
{
    char digits[20], *first = digits + sizeof(digits);

    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    buffer_add(buffer, first, digits + sizeof(digits) - first);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    for (size_t room = 64;;) {
        va_list arguments;

        va_start(arguments, format);
        int length = vsnprintf(make_room(buffer, room), room + 1, format, arguments);
        va_end(arguments);
        if (length < 0)
            return;
        if ((size_t)length <= room) {
            buffer->size += length;
            return;
        }
        room = length;
    }
}

char *buffer_text(struct buffer *buffer)
{
    *make_room(buffer, 0) = '\0';
    return buffer->data;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

int buffer_read_up_to(struct buffer *buffer, const char *path, size_t limit)
{
    const size_t chunk = 16384;
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : dup(STDIN_FILENO);
    ssize_t size = 0;

    if (fd < 0)
        return -errno;
    while (buffer->size <= limit && (size = read(fd, make_room(buffer, chunk), chunk)) > 0)
        buffer->size += size;

    int error = size < 0 ? -errno : 0;

    close(fd);
    return error;
}
