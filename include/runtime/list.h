/* The one place that lists the runtimes. For each NAME there is a struct runtime_ops NAME_runtime,
 * in user/runtime/. The other lists say what it has in bpf/runtime/. Each architecture
 * lists those whose generated code it steps over, and those that it refuses. */
#pragma once

#include "arch_runtimes.h"

/* NAME_begin and NAME_next. */
#define FOR_EACH_WALKED_RUNTIME(X)                                                                 \
    X(cpython)                                                                                     \
    X(go) X(header) X(hotspot) X(lua) X(php) X(pony) X(probes) X(ruby) X(starlark) X(truffle) X(v8)

#define FOR_EACH_RUNTIME(X) FOR_EACH_WALKED_RUNTIME(X) X(native_image) X(perf_map) X(unread)

/* Any library may bring such a runtime and run it at once, so its walker is always loaded. */
#define FOR_EACH_PLUGIN_RUNTIME(X) X(header)

/* The functions that a walker calls only if its config has tasks. */
#define FOR_EACH_TASK_FUNCTION(X)                                                                  \
    X(cpython_look_for_tasks) X(cpython_expect_running) X(cpython_label_task)

/* NAME_hook, for probes of its own. */
#define FOR_EACH_HOOKED_RUNTIME(X) X(header) X(lua) X(php) X(pony)

/* NAME_allocation_hook, for the slow paths of its heap. */
#define FOR_EACH_ALLOCATING_RUNTIME(X) X(go) X(hotspot)

#define RUNTIME_ENUMERATOR(name) RUNTIME_##name,
enum runtime_id {
    FOR_EACH_RUNTIME(RUNTIME_ENUMERATOR) RUNTIME_COUNT
};

/* A bit for each runtime. */
typedef u32 runtime_mask;

_Static_assert(RUNTIME_COUNT <= 8 * sizeof(runtime_mask), "a runtime would have no bit");
