/* Reads profiles that any program wrote. These functions touch no file and log nothing: they take
 * bytes that may be anything, and give a profile or a reason. */
#pragma once

#include "profile/profile.h"

#define MAX_INPUT_MIB 512 /* of a file, and of what it inflates to */
#define MAX_INPUT_SIZE ((size_t)MAX_INPUT_MIB << 20)

/* A few bytes of pprof can stand for many frames. */
#define MAX_INPUT_DEPTH 65536
#define MAX_INPUT_FRAMES 100000000

struct input {
    struct profile *profile; /* null if the bytes were refused */
    char *problem;           /* the cause, and after a semicolon the remedy */
    bool lacks_last_newline;
    s64 totals[MAX_SAMPLE_TYPES];
    u64 frame_count;
};

/* pprof or folded stacks, gzipped or not, told apart by their contents. */
struct input input_parse(const void *data, size_t size);
struct input input_parse_pprof(const void *data, size_t size);
struct input input_parse_folded(const void *data, size_t size);

void input_free(struct input *input);

/* The rest is for the parsers. */

/* Keeps the first problem, and returns false. */
bool input_refuse(struct input *input, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Refuses a sample that passes a limit. One with no frames gets a marker. */
bool input_add_sample(struct input *input, struct profile_sample sample);

/* Drops the profile if there was a problem. */
struct input input_finish(struct input input);

/* For a frame with neither a file nor a binary. */
enum function_kind input_kind_by_name(const char *name);
