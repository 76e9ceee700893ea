#include "base/suggest.h"

#include "base/alloc.h"

#include <ctype.h>
#include <string.h>

/* Levenshtein's, blind to letter case. */
static size_t edit_distance(const char *a, const char *b, size_t b_length)
{
    size_t row[MAX_SUGGESTED_LENGTH + 1];

    for (size_t j = 0; j <= b_length; j++)
        row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;

        for (size_t j = 1; j <= b_length; j++) {
            size_t changed =
                diagonal + (tolower((unsigned char)*a) != tolower((unsigned char)b[j - 1]));

            diagonal = row[j];
            row[j] = MIN(changed, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[b_length];
}

void suggest_consider(struct suggestions *suggestions, const char *wanted, const char *candidate)
{
    size_t length = strlen(candidate), wanted_length = strlen(wanted),
           limit = MAX(2, wanted_length / 3);

    if (length > MAX_SUGGESTED_LENGTH || wanted_length > MAX_SUGGESTED_LENGTH)
        return;

    size_t distance = edit_distance(wanted, candidate, length), at = suggestions->count;

    /* A name without its prefix or namespace is near too. */
    if (distance > limit && (wanted_length < 4 || !strcasestr(candidate, wanted)))
        return;
    for (size_t i = 0; i < suggestions->count; i++)
        if (strcmp(suggestions->best[i].name, candidate) == 0)
            return;
    for (; at && suggestions->best[at - 1].distance > distance; at--)
        suggestions->best[at] = suggestions->best[at - 1];
    memcpy(suggestions->best[at].name, candidate, length + 1);
    suggestions->best[at].distance = distance;
    suggestions->count = MIN(suggestions->count + 1, MAX_SUGGESTIONS);
}

const char *suggest_phrase(struct suggestions *suggestions, const char *otherwise)
{
    char *end = suggestions->phrase;

    for (size_t i = 0; i < suggestions->count; i++) {
        end = stpcpy(end, i == 0 ? "did you mean " : i + 1 < suggestions->count ? ", " : " or ");
        end = stpcpy(end, suggestions->best[i].name);
    }
    stpcpy(end, "?");
    return suggestions->count ? suggestions->phrase : otherwise;
}
