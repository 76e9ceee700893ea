#include "serve/server.h"

#include "base/log.h"
#include "serve/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define NOBODY 65534
#define MAX_DESCRIPTORS 256
#define PATIENCE_MS 2000

enum {
    LISTENER_FD = 3,
    CHANNEL_FD,
};

static bool keep_only(int listener, int channel)
{
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);

    /* First out of the way of the places that they get. */
    listener = fcntl(listener, F_DUPFD, CHANNEL_FD + 1);
    channel = fcntl(channel, F_DUPFD, CHANNEL_FD + 1);
    if (nothing < 0 || dup2(nothing, STDIN_FILENO) < 0 || dup2(nothing, STDOUT_FILENO) < 0) {
        close(STDIN_FILENO);
        close(STDOUT_FILENO);
    }
    return listener >= 0 && channel >= 0 && dup2(listener, LISTENER_FD) >= 0 &&
           dup2(channel, CHANNEL_FD) >= 0 && !close_range(CHANNEL_FD + 1, ~0U, 0);
}

static bool lower_limit(int resource, rlim_t most)
{
    struct rlimit limit;

    if (getrlimit(resource, &limit))
        return false;
    limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_max, most);
    return !setrlimit(resource, &limit);
}

/* Root becomes nobody and not the user who ran sudo, whose files the server must not reach. */
static bool give_up_privilege(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};

    if ((!getuid() || !geteuid()) && (setgroups(0, NULL) || setresgid(NOBODY, NOBODY, NOBODY) ||
                                      setresuid(NOBODY, NOBODY, NOBODY)))
        return false;
    return !syscall(SYS_capset, &header, none) && !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
           !prctl(PR_SET_DUMPABLE, 0) && !chdir("/") && lower_limit(RLIMIT_NPROC, 0) &&
           lower_limit(RLIMIT_NOFILE, MAX_DESCRIPTORS);
}

/* Signals stay blocked: it ends when the channel closes, after the tracer's last slice. */
static _Noreturn void become_server(const struct server_settings *settings, int listener,
                                    int channel)
{
    prctl(PR_SET_NAME, "tracer-http");
    setsid();
    if (!keep_only(listener, channel) || !give_up_privilege()) {
        log_error("the HTTP server cannot give up its privilege: %s; run the tracer as root with "
                  "CAP_SETUID and CAP_SETGID, or as another user",
                  strerror(errno));
        _exit(EXIT_FAILURE);
    }
    _exit(server_run(settings, LISTENER_FD, CHANNEL_FD));
}

bool server_start(struct server_process *process, struct server_settings settings)
{
    int listener = access_listen(&settings.access), ends[2];
    char is_ready = 0;

    if (listener < 0)
        return false;

    pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) ? -1 : fork();

    if (!pid)
        become_server(&settings, listener, ends[1]);
    if (pid < 0)
        log_error("cannot start the HTTP server: %s; check the limits with `ulimit -a`",
                  strerror(errno));
    close(listener);
    if (pid < 0)
        return false;
    close(ends[1]);
    *process = (struct server_process){pid, ends[0]};
    if (read(process->channel, &is_ready, 1) != 1)
        return false;

    SCOPED char *address = address_describe(&settings.access.address);

    log_info("serving on http://%s/", address);
    return true;
}

void server_stop(struct server_process *process)
{
    if (!process->pid)
        return;
    shutdown(process->channel, SHUT_WR);

    bool has_ended = poll(&(struct pollfd){process->channel, POLLRDHUP, 0}, 1, PATIENCE_MS) > 0;

    close(process->channel);
    if (has_ended || !kill(process->pid, SIGKILL))
        waitpid(process->pid, NULL, 0);
    process->pid = 0;
}
