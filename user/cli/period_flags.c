/* The flags of --every and of `tracer serve`. */
#include "cli/flags.h"

#include "base/clock.h"
#include "base/log.h"

#define MIN_PERIOD_NS (100 * NS_PER_MS)
#define MOST_KEPT_PERIODS 1000000
#define DEFAULT_ADDRESS "127.0.0.1:6060"

bool parse_every(struct options *options, const char *value)
{
    if (units_parse_duration(value, &options->run.every_ns) &&
        options->run.every_ns >= MIN_PERIOD_NS)
        return true;
    log_error("'%s' is not a period; give --every a time of 100ms or more, such as 60s", value);
    return false;
}

bool parse_keep(struct options *options, const char *value)
{
    if (units_parse_count(value, &options->run.kept_periods) && options->run.kept_periods &&
        options->run.kept_periods <= MOST_KEPT_PERIODS)
        return true;
    log_error("'%s' is not a number of periods; give --keep a whole number from 1 to %d", value,
              MOST_KEPT_PERIODS);
    return false;
}

bool parse_allow_user(struct options *options, const char *value)
{
    return access_allow_user(&options->run.access, value);
}

bool parse_listen(struct options *options, const char *value)
{
    if (address_parse(value, &options->run.access.address))
        return true;
    log_error("'%s' is not an address and a port; give --listen numbers, such as " DEFAULT_ADDRESS
              ", [::1]:6060 or 0.0.0.0:6060",
              value);
    return false;
}

bool parse_token_file(struct options *options, const char *value)
{
    return access_read_token(&options->run.access, value);
}

bool period_flags_settle(struct options *options)
{
    const struct access *access = &options->run.access;
    bool writes_to_standard_output = false;

    if (!access->address.any.sa_family)
        parse_listen(options, DEFAULT_ADDRESS);
    array_for_each (output, &options->named_outputs)
        writes_to_standard_output |= strcmp(output->path, "-") == 0;
    if (!address_is_loopback(&access->address) && !*access->token)
        log_error("others can reach that address, so it needs a token; add --token-file FILE, or "
                  "listen on 127.0.0.1");
    else if (options->run.kept_periods && !options->run.every_ns)
        log_error("--keep applies to the files of periods; add --every");
    else if (options->run.every_ns && writes_to_standard_output)
        log_error("--every writes a file for each period; give -o a file");
    else if (options->run.every_ns && options->run.statistics.budgets.count)
        log_error("a budget is judged on a whole recording; leave out --every or --budget");
    else if (options->action == ACTION_SERVE &&
             options->run.statistics.on_limit == ON_LIMIT_SNAPSHOT)
        log_error("serve writes no snapshots; give --on-limit report or a signal");
    else
        return true;
    return false;
}
