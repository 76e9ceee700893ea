#include "cli/help.h"

#include "cli/flags.h"

#include <stdio.h>

void help_print(void)
{
    puts("Usage: tracer [OPTIONS] -p PID[,PID...]      profile running programs\n"
         "       tracer [OPTIONS] -- COMMAND [ARG...]  launch one, and profile all its processes\n"
         "       tracer [OPTIONS] -n NAME              profile all processes of that name\n"
         "       tracer [OPTIONS] -c NAME | --pod NAME profile a container or a pod\n"
         "       tracer [OPTIONS] --all                profile the whole machine\n"
         "       tracer top [OPTIONS] TARGET           watch contexts, threads and functions live\n"
         "       tracer serve [OPTIONS] TARGET         profiles and metrics over HTTP\n"
         "       tracer dump [--json] TARGET           what every thread and task is doing now\n"
         "       tracer report FILE... [--base FILE]   merge, compare and convert profiles\n"
         "       tracer doctor [-p PID]                say what works here, and how to mend the "
         "rest\n"
         "\n"
         "Says which native and script functions use the CPU and the memory of a running program.\n"
         "Without -o, it writes a pprof file and an HTML flame graph to the current folder.\n"
         "\n"
         "Options:");
    for (const struct flag *flag = flags; flag < flags + flag_count; flag++) {
        SCOPED char *form = alloc_printf("--%s %s", flag->name, flag->value ? flag->value : "");
        SCOPED char *choices = flag->letter == 'e' ? event_list_names(" (default)", ", ") : NULL;

        printf("  %c%c%c %-24s %s%s\n", flag->letter ? '-' : ' ', flag->letter ? flag->letter : ' ',
               flag->letter ? ',' : ' ', form, flag->help, choices ?: "");
    }
    puts("\nExamples:\n"
         "  sudo tracer -p 4242 -d 30s\n"
         "  sudo tracer -p 4242 -e objects,heap\n"
         "  sudo tracer -o app.html -F 999 -- python3 app.py\n"
         "  tracer report new.pb.gz --base old.pb.gz -o changes.html");
}

void help_print_version(void)
{
    puts("tracer " TRACER_VERSION);
}
