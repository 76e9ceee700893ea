/* A form for a function's `lines` that suits most runtimes: where each line's positions start. */
#pragma once

#include "base/buffer.h"

/* Positions must rise. */
void lines_add(struct buffer *lines, u32 position, u32 line);

/* Leaves only the line of this position, for all. */
void lines_keep_one(struct buffer *lines, u32 position);

/* As runtime_ops.line. */
u32 lines_find(const void *lines, size_t size, u32 first_line, u32 position);

/* Likewise, for a walker whose positions are lines. */
u32 lines_are_positions(const void *lines, size_t size, u32 first_line, u32 position);

/* Likewise, where only the first line is known. */
u32 lines_first_only(const void *lines, size_t size, u32 first_line, u32 position);
