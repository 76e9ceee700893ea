#include "base/background.h"

#include "base/clock.h"

#include <sys/resource.h>

static void *run(void *self)
{
    struct background *background = self;
    u64 start = now_ns();

    /* The thread that reads records has a raised priority, which this one must not inherit. */
    if (getpriority(PRIO_PROCESS, 0) < 0)
        setpriority(PRIO_PROCESS, 0, 0);
    background->work(background->context);
    background->rested_at = start + clock_ns(CLOCK_THREAD_CPUTIME_ID) * background->share;
    background->is_done = true;
    return NULL;
}

bool background_start(struct background *background, void (*work)(void *context), void *context)
{
    background->work = work;
    background->context = context;
    background->is_done = background->is_cancelled = false;
    background->is_running = !pthread_create(&background->thread, NULL, run, background);
    return background->is_running;
}

bool background_collect(struct background *background, bool waits)
{
    if (!background->is_running || (!waits && !background->is_done))
        return false;
    pthread_join(background->thread, NULL);
    background->is_running = false;
    return true;
}
