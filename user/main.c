#include "cli/doctor.h"
#include "cli/record.h"

static int run(const struct options *options)
{
    switch (options->action) {
    case ACTION_RECORD:
    case ACTION_TOP:
        return record_run(options);
    case ACTION_DOCTOR:
        return doctor_run(options);
    default:
        options_print_help();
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
