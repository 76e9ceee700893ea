/* --help and --version. */
#pragma once

/* The Makefile reads this line too. */
#define TRACER_VERSION "0.1.0"

void help_print(void);
void help_print_version(void);
