#include "base/signals.h"

#include "base/log.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>

static int caught = -1;

int signals_catch(void)
{
    struct sigaction hang_up;
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    /* Under nohup it is ignored, and stays so. */
    if (!sigaction(SIGHUP, NULL, &hang_up) && hang_up.sa_handler != SIG_IGN)
        sigaddset(&signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    int fd = caught = signalfd(-1, &signals, SFD_CLOEXEC);
    int error = errno;

    if (fd < 0)
        log_error("cannot watch for signals: %s; check the limits with `ulimit -a`",
                  strerror(error));
    return fd < 0 ? -error : fd;
}

bool signals_ask_to_end(void)
{
    return poll(&(struct pollfd){caught, POLLIN, 0}, 1, 0) > 0;
}

void signals_forget_interrupt(void)
{
    sigset_t interrupt;

    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    sigtimedwait(&interrupt, NULL, &(struct timespec){0});
}

bool signals_wait(int fd, short events, int timeout_ms)
{
    struct pollfd waits[] = {{fd, events, 0}, {caught, POLLIN, 0}};

    while (poll(waits, 2, timeout_ms) < 0 && errno == EINTR)
        ;
    return waits[0].revents || !waits[1].revents;
}
