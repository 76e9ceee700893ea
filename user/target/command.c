#include "target/command.h"

#include "base/alloc.h"
#include "base/invoker.h"
#include "base/log.h"
#include "base/text.h"
#include "target/mappings.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/socket.h>

#include <sys/wait.h>
#include <unistd.h>

/* What the command is told when it may start. */
struct go_ahead {
    struct {
        char variable[256];
        unsigned handle_id;
    } told;
    struct iovec text;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct msghdr message;
};

static struct msghdr *frame(struct go_ahead *go, bool has_handle)
{
    go->text = (struct iovec){&go->told, sizeof(go->told)};
    go->message = (struct msghdr){.msg_iov = &go->text,
                                  .msg_iovlen = 1,
                                  .msg_control = has_handle ? go->control : NULL,
                                  .msg_controllen = has_handle ? sizeof(go->control) : 0};
    return &go->message;
}

/* tracer.h reads the variable. */
static void accept_handle(const struct cmsghdr *passed, unsigned id)
{
    int handle;

    memcpy(&handle, CMSG_DATA(passed), sizeof(handle));

    putenv(alloc_printf("TRACER_STATS_HANDLE=%d %u %d", handle, id, getpid()));
}

static void leave_the_terminal(int stand_in)
{
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);

    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (isatty(fd))
            dup2(fd == STDIN_FILENO ? nothing : stand_in, fd);
}

/* The channel closes on exec. Anything that comes through it first is an errno. */
static _Noreturn void wait_and_execute(int channel, char **arguments, int terminal_stand_in)
{
    static struct go_ahead go;
    int error = -invoker_become();

    if (recvmsg(channel, frame(&go, true), MSG_WAITALL) != sizeof(go.told))
        _exit(1);
    if (*go.told.variable)
        putenv(go.told.variable);
    if (CMSG_FIRSTHDR(&go.message))
        accept_handle(CMSG_FIRSTHDR(&go.message), go.told.handle_id);
    if (terminal_stand_in >= 0)
        leave_the_terminal(terminal_stand_in);
    if (!error) {
        execvp(arguments[0], arguments);
        error = errno;
    }
    send(channel, &error, sizeof(error), MSG_NOSIGNAL);
    _exit(1);
}

int command_prepare(struct command *command, char **arguments, int terminal_stand_in)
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
        wait_and_execute(ends[1], arguments, terminal_stand_in);
    /* If this was inherited as ignored, the kernel would discard the exit status. */
    signal(SIGCHLD, SIG_DFL);
    *command = (struct command){.name = arguments[0], .pid = pid, .channel = ends[0], .handle = -1};
    return 0;
}

/* With ptrace, so that the kernel lets it go if the tracer dies. */
static void hold_at_exec(pid_t pid, void (*at_exec)(void *context), void *context)
{
    siginfo_t stop = {0};

    while (waitid(P_PID, pid, &stop, WSTOPPED | WEXITED | WNOWAIT) && errno == EINTR)
        ;
    if (stop.si_code != CLD_TRAPPED)
        return;

    long event = stop.si_status >> 8, pending_signal = event ? 0 : stop.si_status;

    if (event == PTRACE_EVENT_EXEC)
        at_exec(context);
    ptrace(PTRACE_DETACH, pid, 0, pending_signal);
}

int command_start(struct command *command, void (*at_exec)(void *context), void *context)
{
    bool is_held = at_exec && !ptrace(PTRACE_SEIZE, command->pid, 0, PTRACE_O_TRACEEXEC);
    int error = 0;

    struct go_ahead go = {.told.handle_id = command->handle_id};
    struct msghdr *message = frame(&go, command->handle >= 0);
    struct cmsghdr *passed = CMSG_FIRSTHDR(message);

    snprintf(go.told.variable, sizeof(go.told.variable), "%s", command->variable ?: "");
    if (passed) {
        *passed = (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(passed), &command->handle, sizeof(int));
    }
    if (sendmsg(command->channel, &go.message, MSG_NOSIGNAL) < 0)
        error = errno;
    if (!error && is_held)
        hold_at_exec(command->pid, at_exec, context);
    if (!error && read(command->channel, &error, sizeof(error)) < 0)
        error = errno;
    close(command->channel);
    if (passed)
        close(command->handle);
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
