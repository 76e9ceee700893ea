/* The command line. */
#pragma once

#include "run/config.h"

#define DEFAULT_FREQUENCY 99
#define MAX_FREQUENCY 10000
#define DEFAULT_MAX_WALK_NS 1700000

enum action {
    ACTION_RECORD = RUN_RECORD,
    ACTION_TOP = RUN_TOP,
    ACTION_SERVE = RUN_SERVE,
    ACTION_DUMP = RUN_DUMP,
    ACTION_DOCTOR,
    ACTION_REPORT,
    ACTION_HELP,
    ACTION_VERSION,
};

struct report_options {
    ARRAY(const char *) files;
    ARRAY(const char *) bases;
    ARRAY(const char *) symbol_folders;
    const char *sample_type; /* null for the files' own default */
    bool normalizes;
    bool has_gate;
    double gate_percent;
};

struct options {
    enum action action;
    struct run_config run;
    struct report_options report;
    bool has_max_overhead;
    const char *heap_flag; /* one of those that need -e heap, if any was given */
    ARRAY(struct output) named_outputs;
    const struct format *format;
    ARRAY(char *) owned_text;
};

/* Logs what is wrong and returns false. */
bool options_parse(struct options *options, int count, char **arguments);
void options_free(struct options *options);

/* The commands that record nothing. Each returns an exit status. */
int doctor_run(const struct options *options);
int report_run(const struct options *options);
