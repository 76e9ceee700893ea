#include "base/units.h"

#include "base/alloc.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define MAX_DURATION_NS 1e18
#define MAX_SIZE 1e18

bool units_parse_count(const char *text, u64 *count)
{
    errno = 0;
    *count = strtoull(text, NULL, 10);
    return *text && !text[strspn(text, DIGITS)] && !errno;
}

/* Returns what follows the number, or null. */
static const char *parse_decimal(const char *text, double *number)
{
    char *rest;

    *number = strtod(text, &rest);
    /* strtod() also takes signs, exponents, hex and "inf". */
    return rest != text && rest == text + strspn(text, DIGITS ".") ? rest : NULL;
}

bool units_parse_percent(const char *text, double *percent)
{
    const char *rest = parse_decimal(text, percent);

    return rest && (!*rest || strcmp(rest, "%") == 0) && *percent <= 100;
}

bool units_parse_duration(const char *text, u64 *nanoseconds)
{
    static const struct {
        const char *name;
        double size;
    } units[] = {{"", 1e9}, {"ms", 1e6}, {"s", 1e9}, {"m", 60e9}, {"min", 60e9}, {"h", 3600e9}};
    double number;
    const char *unit = parse_decimal(text, &number);

    for (size_t i = 0; unit && i < COUNT_OF(units); i++) {
        if (strcasecmp(unit, units[i].name) == 0 && number * units[i].size < MAX_DURATION_NS) {
            *nanoseconds = (u64)(number * units[i].size + 0.5);
            return true;
        }
    }
    return false;
}

bool units_parse_size(const char *text, u64 *bytes)
{
    static const char letters[] = "kmg";
    double number;
    const char *unit = parse_decimal(text, &number);

    if (!unit)
        return false;
    unit += *unit == ' ' && unit[1];

    const char *letter = *unit ? strchr(letters, tolower((u8)*unit)) : NULL;

    if (letter) {
        number *= (double)(1ULL << 10 * (letter - letters + 1));
        unit += strcasecmp(unit + 1, "ib") ? 1 : 2;
    }
    if ((*unit && strcasecmp(unit, "b") != 0) || number >= MAX_SIZE)
        return false;
    *bytes = (u64)number;
    return letter || (double)*bytes == number;
}

struct short_text units_duration(u64 nanoseconds)
{
    struct short_text out;
    double value = (double)nanoseconds;

    if (value >= 1e9)
        snprintf(out.text, sizeof(out.text), "%.2f s", value / 1e9);
    else if (value >= 1e6)
        snprintf(out.text, sizeof(out.text), "%.1f ms", value / 1e6);
    else
        snprintf(out.text, sizeof(out.text), "%.1f us", value / 1e3);
    return out;
}

struct short_text units_size(u64 bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    struct short_text out;
    double value = (double)bytes;
    size_t unit = 0;

    for (; value >= 1024 && unit + 1 < COUNT_OF(units); unit++)
        value /= 1024;
    snprintf(out.text, sizeof(out.text), "%.*f %s", unit ? 1 : 0, value, units[unit]);
    return out;
}

struct short_text units_count(u64 count)
{
    struct short_text out = {0};
    char digits[24], *next = out.text;
    int length = snprintf(digits, sizeof(digits), "%lu", count);

    for (int i = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            *next++ = ',';
        *next++ = digits[i];
    }
    return out;
}
