/* Launches the program to profile. It is forked early and waits, so that recording covers its
 * first instruction and it inherits nothing that the tracer sets up. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct command {
    const char *name;
    pid_t pid;
    int channel;
    int handle; /* for tracer.h to read its statistics by, or -1 */
    unsigned handle_id;
    const char *variable; /* NAME=VALUE to add to its environment, or null */
};

/* Unless `terminal_stand_in` is -1, it takes the place of the terminal for the command's output.
 * These log a failure and return a negative errno. If the tracer ends between them, the command
 * never runs. */
int command_prepare(struct command *command, char **arguments, int terminal_stand_in);
/* Unless `at_exec` is null, the program waits ahead of its first instruction until that returns. */
int command_start(struct command *command, void (*at_exec)(void *context), void *context);

/* The file that it will most likely run (for a script, its interpreter), or null. The caller frees
 * it. */
char *command_program(const struct command *command);

/* False if it is still running. The status is a shell's: 128 plus the signal, if one ended it. */
bool command_status(const struct command *command, int *status);
