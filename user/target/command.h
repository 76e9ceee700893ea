/* Launches the program to profile. It is forked early and waits, so that recording covers its
 * first instruction and it inherits nothing that the tracer sets up. */
#pragma once

#include "target/environment.h"

#include <stdbool.h>
#include <sys/types.h>

struct command {
    const char *name;
    char *file; /* that the name stands for; null if none was found */
    struct environment environment;
    pid_t pid;
    int channel;
    int handle; /* for tracer.h to read its statistics by, or -1 */
    unsigned handle_id;
    const char *variable;  /* NAME=VALUE to add to its environment, or null */
    bool needs_the_tracer; /* it would lose its terminal, or share it with the shell */
};

struct command_streams {
    int terminal_stand_in; /* takes the place of the terminal for its output, unless it is -1 */
    bool output_is_taken;  /* by the tracer, so the command's goes to standard error */
};

/* These log a failure and return a negative errno. If the tracer ends between them, the command
 * never runs. */
int command_prepare(struct command *command, char **arguments, struct command_streams streams);
/* Unless `at_exec` is null, the program waits ahead of its first instruction until that returns. */
int command_start(struct command *command, void (*at_exec)(void *context), void *context);

/* The file that it will most likely run (for a script, its interpreter), or null. The caller frees
 * it. */
char *command_program(const struct command *command);

/* False if it is still running. The status is a shell's: 128 plus the signal, if one ended it. */
bool command_status(const struct command *command, int *status);
void command_free(struct command *command);
