/* The one place that lists the runtimes. For each NAME there is a walker (NAME_begin and
 * NAME_next, in bpf/runtime/) and a struct runtime_ops NAME_runtime (in user/runtime/). */
#pragma once

#define FOR_EACH_RUNTIME(X) X(cpython) X(header) X(pony) X(probes)

/* Those that have probes of their own, and so a NAME_hook. */
#define FOR_EACH_HOOKED_RUNTIME(X) X(header) X(pony)

#define RUNTIME_ENUMERATOR(name) RUNTIME_##name,
enum runtime_id {
    FOR_EACH_RUNTIME(RUNTIME_ENUMERATOR) RUNTIME_COUNT
};
