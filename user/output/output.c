#include "output/output.h"

#include "base/log.h"
#include "output/sink.h"

#include <errno.h>
#include <unistd.h>

int output_check(const struct output *output)
{
    if (!sink_is_standard_output(output->path) || !output->format->is_binary ||
        !isatty(STDOUT_FILENO))
        return sink_check(output->path);
    log_error("%s is binary, and standard output is a terminal; redirect it, or use -o FILE",
              output->format->name);
    return -EINVAL;
}

int output_encode(const struct output *output, const struct profile *profile,
                  const struct grouping *grouping, struct buffer *content)
{
    int error = output->format->encode(profile, grouping, content);

    if (error)
        log_error("cannot encode %s: %s; choose another format", output->path, strerror(-error));
    return error;
}

int output_write(const struct output *output, const struct profile *profile,
                 const struct grouping *grouping)
{
    SCOPED struct buffer content = {0};

    return output_encode(output, profile, grouping, &content) ?: sink_write(output->path, &content);
}
