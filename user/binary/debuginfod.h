/* Debug files from the servers in DEBUGINFOD_URLS. elfutils' client fetches and keeps them. */
#pragma once

#include "binary/elf_file.h"

/* Logs what is missing. */
bool debuginfod_is_usable(void);

/* A debug_fetcher_fn. */
struct elf_file *debuginfod_fetch(void *unused, const char *build_id);
