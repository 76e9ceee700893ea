#include "target/command.h"

#include "base/alloc.h"
#include "base/invoker.h"
#include "base/log.h"
#include "base/text.h"
#include "target/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* The channel closes on exec. Anything that comes through it first is an errno. */
static _Noreturn void wait_and_execute(int channel, char **arguments)
{
    int error = -invoker_become();
    static char variable[256];

    if (read(channel, variable, sizeof(variable) - 1) < 1)
        _exit(1);
    if (*variable)
        putenv(variable);
    if (!error) {
        execvp(arguments[0], arguments);
        error = errno;
    }
    send(channel, &error, sizeof(error), MSG_NOSIGNAL);
    _exit(1);
}

int command_prepare(struct command *command, char **arguments)
{
    int ends[2];
    pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) ? -1 : fork();

    if (pid < 0) {
        int error = errno;

        log_error("cannot start a process: %s; check the limits with `ulimit -a`", strerror(error));
        return -error;
    }
    close(ends[pid ? 1 : 0]);
    if (!pid)
        wait_and_execute(ends[1], arguments);
    /* If this was inherited as ignored, the kernel would discard the exit status. */
    signal(SIGCHLD, SIG_DFL);
    *command = (struct command){.name = arguments[0], .pid = pid, .channel = ends[0]};
    return 0;
}

int command_start(struct command *command)
{
    int error = 0;

    const char *variable = command->variable ?: "";

    if (send(command->channel, variable, strlen(variable) + 1, MSG_NOSIGNAL) < 0 ||
        read(command->channel, &error, sizeof(error)) < 0)
        error = errno;
    close(command->channel);
    if (error == ENOENT)
        log_error("cannot run '%s': it was not found; give its full path, as sudo has its own PATH",
                  command->name);
    else if (error)
        log_error("cannot run '%s': %s; check that you can run it without the tracer",
                  command->name, strerror(error));
    return -error;
}

static char *find_program(const char *name)
{
    if (strchr(name, '/'))
        return realpath(name, NULL);

    char *folders = alloc_text(getenv("PATH") ?: ""), *rest = folders, *program = NULL;

    for (char *folder; !program && (folder = strsep(&rest, ":"));) {
        char *path = alloc_printf("%s/%s", *folder ? folder : ".", name);

        program = access(path, X_OK) ? NULL : realpath(path, NULL);
        free(path);
    }
    free(folders);
    return program;
}

char *command_program(const struct command *command)
{
    char *program = find_program(command->name);
    int fd = program ? reopen_regular_file(open(program, O_PATH | O_CLOEXEC)) : -1;
    char start[256] = "", *rest;

    if (fd < 0)
        return program;

    bool is_script = read(fd, start, sizeof(start) - 1) > 2 && text_starts_with(start, "#!");

    close(fd);
    if (!is_script)
        return program;
    free(program);

    const char *interpreter = strtok_r(start + 2, " \t\n", &rest);

    if (interpreter && strcmp(text_base_name(interpreter), "env") == 0)
        interpreter = strtok_r(NULL, " \t\n", &rest);
    return interpreter ? find_program(interpreter) : NULL;
}

bool command_status(const struct command *command, int *status)
{
    int raw;

    if (waitpid(command->pid, &raw, WNOHANG) != command->pid)
        return false;
    *status = WIFSIGNALED(raw) ? 128 + WTERMSIG(raw) : WEXITSTATUS(raw);
    return true;
}
