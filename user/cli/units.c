#include "cli/units.h"

#include "base/alloc.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define MAX_DURATION_NS 1e18

bool units_parse_count(const char *text, u64 *count)
{
    errno = 0;
    *count = strtoull(text, NULL, 10);
    return *text && !text[strspn(text, DIGITS)] && !errno;
}

bool units_parse_duration(const char *text, u64 *nanoseconds)
{
    static const struct {
        const char *name;
        double size;
    } units[] = {{"", 1e9}, {"ms", 1e6}, {"s", 1e9}, {"m", 60e9}, {"min", 60e9}, {"h", 3600e9}};
    char *unit;
    double number = strtod(text, &unit);

    /* strtod() also takes signs, exponents, hex and "inf". */
    if (unit == text || unit != text + strspn(text, DIGITS "."))
        return false;
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (strcasecmp(unit, units[i].name) == 0 && number * units[i].size < MAX_DURATION_NS) {
            *nanoseconds = (u64)(number * units[i].size + 0.5);
            return true;
        }
    }
    return false;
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
