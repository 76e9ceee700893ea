/* The flags for statistics, limits and budgets. Each logs what is wrong and returns false. */
#pragma once

#include "cli/options.h"

bool parse_stats(struct options *options, const char *value);
bool parse_stats_interval(struct options *options, const char *value);
bool parse_exact(struct options *options, const char *value);
bool parse_instance(struct options *options, const char *value);
bool parse_heap_warn(struct options *options, const char *value);
bool parse_heap_limit(struct options *options, const char *value);
bool parse_on_limit(struct options *options, const char *value);
bool parse_budget(struct options *options, const char *value);
bool parse_share_stats(struct options *options, const char *value);

/* When all flags are in: checks them together, and sets the features and hooks that they need. */
bool statistics_flags_settle(struct options *options);
