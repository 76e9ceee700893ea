/* Messages on standard error. Each is one line, with control characters made visible. */
#pragma once

#include <stdbool.h>

#define LOG_FORMAT __attribute__((format(printf, 1, 2)))

void log_set_verbose(bool verbose);
bool log_is_verbose(void);

/* While a view has the terminal, messages wait. */
void log_hold(bool holds);
const char *log_last_held(void); /* empty if there is none */

/* An error names its cause, and after a semicolon the remedy. */
void log_error(const char *format, ...) LOG_FORMAT;
void log_warning(const char *format, ...) LOG_FORMAT;
void log_info(const char *format, ...) LOG_FORMAT;
void log_debug(const char *format, ...) LOG_FORMAT;

/* Without the program's name in front. */
void log_plain(const char *format, ...) LOG_FORMAT;

/* A line that the next message replaces. Shown on a terminal only. */
void log_progress(const char *format, ...) LOG_FORMAT;
