/* Every flag, and what it does to the options. A new one also goes into docs/tracer.1 and the
 * completions in user/packaging/. */
#pragma once

#include "cli/options.h"

enum flag_use {
    PLAIN = 1 << ACTION_RECORD,
    WRITING = PLAIN | 1 << ACTION_TOP,
    SERVE = 1 << ACTION_SERVE,
    RECORDING = WRITING | SERVE,
    DUMP = 1 << ACTION_DUMP,
    DOCTOR = 1 << ACTION_DOCTOR,
    REPORT = 1 << ACTION_REPORT,
    EVERY_COMMAND = RECORDING | DUMP | DOCTOR | REPORT,
    NEEDS_HEAP = 1 << 16, /* no command: the flag is of no use without -e heap */
};

struct flag {
    const char *name;
    const char *value; /* its name in the help; null if it takes none */
    bool (*parse)(struct options *options, const char *value);
    const char *help;
    char letter;
    bool is_list; /* `parse` gets each of the items between commas */
    enum flag_use uses;
    size_t switch_at; /* without `parse`: the offset in struct options of the bool that it sets */
};

extern const struct flag flags[];
extern const size_t flag_count;

/* These are in target_flags.c, statistics_flags.c and period_flags.c. Each logs what is wrong and
 * returns false. */
typedef bool flag_parser(struct options *options, const char *value);

flag_parser parse_pid, parse_name, parse_container, parse_pod, parse_cgroup, parse_all;
flag_parser parse_stats, parse_stats_interval, parse_instance, parse_heap_warn, parse_heap_limit,
    parse_on_limit, parse_budget;
flag_parser parse_every, parse_keep, parse_allow_user, parse_listen, parse_token_file;

/* Refuses a second kind of target. */
bool target_flags_choose(struct options *options, enum target_kind kind);

/* When all flags are in, these check them together. The first also sets what statistics need. */
bool statistics_flags_settle(struct options *options);
bool period_flags_settle(struct options *options);
