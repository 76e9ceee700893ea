/* The flags of --every and of `tracer serve`. */
#pragma once

#include "cli/options.h"

bool parse_every(struct options *options, const char *value);
bool parse_keep(struct options *options, const char *value);
bool parse_allow_user(struct options *options, const char *value);
bool parse_listen(struct options *options, const char *value);
bool parse_token_file(struct options *options, const char *value);

/* Logs what does not fit together, and returns false. */
bool period_flags_settle(struct options *options);
