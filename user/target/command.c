#include "target/command.h"

#include "base/alloc.h"
#include "base/invoker.h"
#include "base/log.h"
#include "base/text.h"
#include "target/mappings.h"

#include <errno.h>
#include <fcntl.h>
#include <paths.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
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

/* Names the passed descriptor in the environment, where tracer.h looks for it. */
static void accept_handle(struct command *command, const struct cmsghdr *passed, unsigned id)
{
    char entry[64];
    int handle;

    memcpy(&handle, CMSG_DATA(passed), sizeof(handle));
    snprintf(entry, sizeof(entry), "TRACER_STATS_HANDLE=%d %u %d", handle, id, getpid());
    environment_set(&command->environment, entry);
}

static void redirect(struct command_streams streams)
{
    if (streams.output_is_taken)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    if (streams.terminal_stand_in < 0)
        return;

    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);

    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (isatty(fd))
            dup2(fd == STDIN_FILENO ? nothing : streams.terminal_stand_in, fd);
}

/* The channel closes on exec. Anything that comes through it first is an errno. */
static _Noreturn void wait_and_execute(struct command *command, char **arguments,
                                       struct command_streams streams)
{
    static struct go_ahead go;
    int error = -invoker_become();

    if (recvmsg(command->channel, frame(&go, true), MSG_WAITALL) != sizeof(go.told))
        _exit(1);
    if (*go.told.variable)
        environment_set(&command->environment, go.told.variable);
    if (CMSG_FIRSTHDR(&go.message))
        accept_handle(command, CMSG_FIRSTHDR(&go.message), go.told.handle_id);
    redirect(streams);
    if (!error) {
        environ = command->environment.entries.items;
        execvp(command->file ?: command->name, arguments);
        error = errno;
    }
    send(command->channel, &error, sizeof(error), MSG_NOSIGNAL);
    _exit(1);
}

static bool can_execute(const char *path)
{
    struct stat status;

    return !stat(path, &status) && S_ISREG(status.st_mode) &&
           !faccessat(AT_FDCWD, path, X_OK, AT_EACCESS);
}

/* Searches PATH as the user's shell would. A link is not resolved, because a virtualenv knows
 * itself by its path. */
static char *find_file(const struct command *command, const char *name)
{
    if (strchr(name, '/'))
        return alloc_text(name);

    SCOPED char *folders =
        alloc_text(environment_get(&command->environment, "PATH") ?: _PATH_DEFPATH);
    char *rest = folders, *file = NULL;

    invoker_borrow_rights();
    for (char *folder; !file && (folder = strsep(&rest, ":"));) {
        file = alloc_printf("%s/%s", *folder ? folder : ".", name);
        if (!can_execute(file)) {
            free(file);
            file = NULL;
        }
    }
    invoker_return_rights();
    return file;
}

/* sudo takes its pseudo-terminal away when the tracer ends, and so does the kernel if the tracer
 * leads the session. Either sends SIGHUP also to a command whose streams are redirected. */
static bool would_lose_its_terminal(struct command_streams streams)
{
    int terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    if (terminal >= 0)
        close(terminal);
    return (terminal >= 0 && (getenv("SUDO_UID") || getsid(0) == getpid())) ||
           (streams.terminal_stand_in < 0 &&
            (isatty(STDIN_FILENO) || isatty(STDOUT_FILENO) || isatty(STDERR_FILENO)));
}

int command_prepare(struct command *command, char **arguments, struct command_streams streams)
{
    int ends[2];

    *command = (struct command){.name = arguments[0],
                                .environment = environment_for_command(),
                                .handle = -1,
                                .needs_the_tracer = would_lose_its_terminal(streams)};
    command->file = find_file(command, command->name);
    command->pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) ? -1 : fork();
    if (command->pid < 0) {
        int error = errno;

        log_error("cannot start a process: %s; check the limits with `ulimit -a`", strerror(error));
        return -error;
    }
    close(ends[command->pid ? 1 : 0]);
    command->channel = ends[command->pid ? 0 : 1];
    if (!command->pid)
        wait_and_execute(command, arguments, streams);
    /* If SIGCHLD was inherited as ignored, the kernel would discard the exit status. */
    signal(SIGCHLD, SIG_DFL);
    /* A typed SIGQUIT is meant for the command, as when a JVM is asked for its threads. */
    if (command->needs_the_tracer)
        signal(SIGQUIT, SIG_IGN);
    return 0;
}

/* The command is held with ptrace, so that the kernel lets it go if the tracer dies. */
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
        log_error("cannot run '%s': it was not found; give its full path", command->name);
    else if (error)
        log_error("cannot run '%s': %s; check that you can run it without the tracer",
                  command->name, strerror(error));
    return -error;
}

static char *find_program(const struct command *command, const char *name)
{
    SCOPED char *file = find_file(command, name);

    return file ? realpath(file, NULL) : NULL;
}

char *command_program(const struct command *command)
{
    char *program = find_program(command, command->name);
    int fd = program ? reopen_regular_file(open(program, O_PATH | O_CLOEXEC)) : -1;
    char start[256] = "", *rest;

    if (fd < 0)
        return program;

    bool is_script = read(fd, start, sizeof(start) - 1) > 2 && text_starts_with(start, "#!");

    close(fd);
    if (!is_script)
        return program;
    free(program);
    *strchrnul(start, '\n') = '\0';

    const char *interpreter = strtok_r(start + 2, " \t", &rest);
    bool is_env = interpreter && strcmp(text_base_name(interpreter), "env") == 0;

    /* Options, such as -S, and assignments come before env's program. */
    while (is_env && (interpreter = strtok_r(NULL, " \t", &rest)))
        is_env = *interpreter == '-' || strchr(interpreter, '=');
    return interpreter ? find_program(command, interpreter) : NULL;
}

bool command_status(const struct command *command, int *status)
{
    int raw;

    if (waitpid(command->pid, &raw, WNOHANG) != command->pid)
        return false;
    *status = WIFSIGNALED(raw) ? 128 + WTERMSIG(raw) : WEXITSTATUS(raw);
    return true;
}

void command_free(struct command *command)
{
    environment_free(&command->environment);
    free(command->file);
}
