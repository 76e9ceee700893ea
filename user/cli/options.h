/* The command line. */
#pragma once

#include "collect/stacks.h"
#include "output/output.h"

enum exit_status {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
};

enum action {
    ACTION_RECORD,
    ACTION_DOCTOR,
    ACTION_HELP,
};

struct options {
    enum action action;
    ARRAY(pid_t) pids;
    char **command;  /* null unless one is launched */
    u64 duration_ns; /* 0 for no limit */
    u32 frequency;
    enum frame_choice frames;
    ARRAY(struct output) outputs;
    const struct format *format;
    struct grouping grouping;
    ARRAY(char *) owned_text;
};

/* Logs what is wrong and returns false. */
bool options_parse(struct options *options, int count, char **arguments);
void options_free(struct options *options);
void options_print_help(void);
