#pragma once

#include "runtime/runtime.h"

/* Splits a name in a perf map into the function's own, its file and its line, where it has them. */
void perf_map_describe(const char *entry, struct script_function *function);

/* node::Start(). Others that run Node's addons export only what those call. */
#define NODE_START "_ZN4node5StartEiPPc"
