/* The Python names of the functions that Cython has compiled. */
#pragma once

#include <stdbool.h>

/* Such as "Parser.read", without the module. `path` is that of the module's file. Null for a
 * symbol of any other kind. The caller frees it. */
char *cython_name(const char *symbol, const char *path);

/* Each `def` is wrapped in a function that gets the same name. `symbol` may be null. */
bool cython_is_wrapper(const char *symbol);
