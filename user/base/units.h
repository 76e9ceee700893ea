/* Numbers and times, as people write and read them. */
#pragma once

#include "types.h"

/* Decimal digits only. */
bool units_parse_count(const char *text, u64 *count);

/* 500ms, 1.5s, 5m, 2h, or plain seconds. */
bool units_parse_duration(const char *text, u64 *nanoseconds);

/* 512, 64K, 1.5MiB, 2gb: all powers of 1024. */
bool units_parse_size(const char *text, u64 *bytes);

/* From 0 to 100, with or without the sign. */
bool units_parse_percent(const char *text, double *percent);

struct short_text {
    char text[32];
};

struct short_text units_duration(u64 nanoseconds);
struct short_text units_size(u64 bytes);
struct short_text units_count(u64 count);

static inline double units_percent(u64 part, u64 whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 0;
}

static inline const char *units_plural(u64 count)
{
    return count == 1 ? "" : "s";
}
