/* "Did you mean": keeps the few names that come nearest to one that was not found. */
#pragma once

#include <stddef.h>

#define MAX_SUGGESTIONS 3
#define MAX_SUGGESTED_LENGTH 127

/* Starts zeroed. */
struct suggestions {
    size_t count;
    struct {
        char name[MAX_SUGGESTED_LENGTH + 1];
        size_t distance;
    } best[MAX_SUGGESTIONS + 1];
    char phrase[MAX_SUGGESTIONS * (MAX_SUGGESTED_LENGTH + 8) + 16];
};

void suggest_consider(struct suggestions *suggestions, const char *wanted, const char *candidate);

/* "did you mean a or b?", or `otherwise` if nothing came near. */
const char *suggest_phrase(struct suggestions *suggestions, const char *otherwise);
