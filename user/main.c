#include "cli/help.h"
#include "cli/options.h"
#include "run/run.h"

static int run(const struct options *options)
{
    switch (options->action) {
    case ACTION_RECORD:
    case ACTION_TOP:
    case ACTION_SERVE:
    case ACTION_DUMP:
        return run_recording(&options->run);
    case ACTION_DOCTOR:
        return doctor_run(options);
    case ACTION_REPORT:
        return report_run(options);
    case ACTION_VERSION:
        help_print_version();
        return EXIT_DONE;
    default:
        help_print();
        return EXIT_DONE;
    }
}

int main(int count, char **arguments)
{
    struct options options;
    int status = options_parse(&options, count, arguments) ? run(&options) : EXIT_USAGE;

    options_free(&options);
    return status;
}
