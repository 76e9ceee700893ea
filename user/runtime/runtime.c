#include "runtime/runtime.h"

#define DECLARE_RUNTIME(name) extern const struct runtime_ops name##_runtime;
FOR_EACH_RUNTIME(DECLARE_RUNTIME)

#define LIST_RUNTIME(name) &name##_runtime,
const struct runtime_ops *const runtimes[RUNTIME_COUNT] = {FOR_EACH_RUNTIME(LIST_RUNTIME)};
