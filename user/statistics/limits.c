#include "statistics/limits.h"

#include "base/log.h"
#include "base/units.h"

#include <errno.h>
#include <signal.h>

enum {
    OVER_WARNING = 1,
    OVER_LIMIT = 2,
};

/* Returns what to add to the message. */
static char *act(struct limits *limits, const struct process *process)
{
    const struct statistics_options *options = limits->options;

    limits->times_exceeded++;
    limits->wants_snapshot |= options->on_limit == ON_LIMIT_SNAPSHOT;
    if (options->on_limit != ON_LIMIT_SIGNAL)
        return alloc_text("");

    /* Once it has ended, the pid may be another's. */
    bool is_there =
        !process->has_ended && kernel_process(limits->kernel, process->pid).image == process->image;
    int error = !is_there ? ESRCH : kill((pid_t)process->pid, options->signal) ? errno : 0;

    return error ? alloc_printf("; could not send SIG%s: %s", sigabbrev_np(options->signal),
                                strerror(error))
                 : alloc_printf("; sent SIG%s", sigabbrev_np(options->signal));
}

static void report(struct limits *limits, const struct tracked_process *tracked,
                   const struct context *context, u64 bytes, int level)
{
    const struct statistics_options *options = limits->options;
    SCOPED char *done = level == OVER_LIMIT ? act(limits, tracked->process) : alloc_text("");
    SCOPED char *stack = context->last_trace == TABLE_NONE
                             ? NULL
                             : live_profile_describe(limits->live, context->last_trace);

    log_warning("%s%s%s %s (0x%lx) in process %u has a heap of %s, over %s %s%s; %s%s",
                options->instance ?: "", options->instance ? ": " : "",
                runtimes[context->runtime]->context_kind, context_name(&context->stats),
                context->stats.id, tracked->process->pid, units_size(bytes).text,
                level == OVER_LIMIT ? "--heap-limit" : "--heap-warn",
                units_size(level == OVER_LIMIT ? options->heap_limit : options->heap_warn).text,
                done, stack ? "it was running " : "no tick has seen it run", stack ?: "");
}

void limits_check(void *observer, const struct tracked_process *tracked, struct context *context,
                  u64 bytes)
{
    struct limits *limits = observer;

    for (int level = OVER_WARNING; level <= OVER_LIMIT; level++) {
        u64 bound = level == OVER_LIMIT ? limits->options->heap_limit : limits->options->heap_warn;

        if (bound && bytes > bound && !(context->limits_exceeded & level))
            report(limits, tracked, context, bytes, level);
        /* A size that is only a lower bound does not show that the heap has shrunk. */
        if (bound && bytes > bound)
            context->limits_exceeded |= level;
        else if (!(context->stats.lower_bounds & LOWER_BOUND_HEAP))
            context->limits_exceeded &= ~level;
    }
}
