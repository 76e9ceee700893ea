#include "base/program.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

int program_run(const char *const *words, struct buffer *output)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    int ends[2], status = 0;
    sigset_t no_signals;
    char chunk[4096];
    pid_t child;

    if (pipe2(ends, O_CLOEXEC))
        return -errno;
    sigemptyset(&no_signals);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &no_signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);

    int error = posix_spawnp(&child, words[0], &actions, &attributes, (char **)words, environ);

    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    close(ends[1]);
    for (ssize_t size; (size = TEMP_FAILURE_RETRY(read(ends[0], chunk, sizeof(chunk)))) > 0;)
        buffer_add(output, chunk, size);
    close(ends[0]);
    if (error)
        return -error;
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
