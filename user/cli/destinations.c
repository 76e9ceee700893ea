#include "cli/destinations.h"

#include "base/log.h"
#include "output/sink.h"

#include <time.h>
#include <unistd.h>

static void add_default_output(struct options *options, const struct format *format, time_t now)
{
    char stamp[32];

    strftime(stamp, sizeof(stamp), "%Y%m%d-%H%M%S", localtime(&now));

    /* The pid keeps two runs in one second apart. With --every, each period adds its time. */
    char *path = options->run.every_ns
                     ? alloc_printf("tracer-%d%s", getpid(), format->endings[0])
                     : alloc_printf("tracer-%s-%d%s", stamp, getpid(), format->endings[0]);

    array_push(&options->owned_text, path);
    array_push(&options->named_outputs, {path, format});
}

static bool needs_an_output(const struct options *options)
{
    if (options->action == ACTION_REPORT)
        return options->format;
    return options->action == ACTION_RECORD ||
           options->run.statistics.on_limit == ON_LIMIT_SNAPSHOT;
}

static bool choose_formats(struct options *options)
{
    time_t now = time(NULL);

    if (!options->named_outputs.count && needs_an_output(options)) {
        add_default_output(options, options->format ? options->format : format_named("pprof"), now);
        if (!options->format)
            add_default_output(options, format_named("html"), now);
    }
    array_for_each (output, &options->named_outputs) {
        output->format = format_of_path(output->path) ?: options->format;
        if (!*output->path) {
            log_error("the output's name is empty; give -o a file");
            return false;
        }
        if (output->format)
            continue;

        SCOPED char *endings = format_list_endings(), *names = format_list_names();

        if (sink_is_standard_output(output->path))
            log_error(
                "standard output has no ending to tell its format; add --format with one of %s",
                names);
        else
            log_error(
                "the name '%s' does not tell its format; end it with one of %s, or add --format",
                output->path, endings);
        return false;
    }
    return true;
}

static const char *path_for_event(struct options *options, const char *path,
                                  const struct event_ops *event)
{
    char *result = format_tagged_path(path, event->name);

    array_push(&options->owned_text, result);
    return result;
}

/* Calls lie inside one another, which only a trace can show. */
static bool choose_time_axes(struct options *options)
{
    struct run_config *run = &options->run;

    array_for_each (wanted, &run->outputs) {
        enum time_use use = wanted->output.format->time;
        enum time_axis axis = wanted->event->time_axis;

        if (use == NEEDS_TIME && axis == NO_TIME_AXIS) {
            log_error("%s has no times, so it cannot be written as a trace; record it on its own, "
                      "in another format",
                      wanted->event->name);
            return false;
        }
        if (use == NEEDS_TIME ||
            (use == SHOWS_TIME && axis != NO_TIME_AXIS && axis != AXIS_OF_CALLS)) {
            run->timed_events |= event_bit(wanted->event);
            run->kernel.features.wait_slices |= axis == AXIS_OF_WAITS;
            run->kernel.features.call_slices |= axis == AXIS_OF_CALLS;
        }
    }
    array_for_each (named, &options->named_outputs) {
        if (options->action == ACTION_REPORT && named->format->time == NEEDS_TIME) {
            log_error("pprof and folded files hold no times, so they give no trace; record again "
                      "with -o FILE.trace.json");
            return false;
        }
    }
    return true;
}

bool destinations_choose(struct options *options)
{
    bool has_several = __builtin_popcount(options->run.shown_events) > 1;

    if (!choose_formats(options))
        return false;
    array_for_each (named, &options->named_outputs) {
        if (has_several && sink_is_standard_output(named->path)) {
            log_error("standard output can hold one event only; give -e one, or -o a file");
            return false;
        }
        for (size_t i = 0; i < event_count; i++)
            if (options->run.shown_events >> i & 1)
                array_push(&options->run.outputs,
                           {event_list[i],
                            {has_several ? path_for_event(options, named->path, event_list[i])
                                         : named->path,
                             named->format}});
    }
    return choose_time_axes(options);
}
