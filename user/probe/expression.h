/* Compiles a probe file's expressions to the operations that BPF runs. */
#pragma once

#include "probe/spec.h"

/* Where the arguments are. */
struct argument_source {
    const char *usdt; /* its arguments as the note gives them; null for a function's */
    bool is_go;
};

/* One action's expressions. They share their operations, so a `let` is evaluated once. */
struct expression_builder {
    const struct section *section;
    struct argument_source source;
    struct probe_action *action;
    bool uses_arguments;
    bool uses_return_value;
    int error_line;
    char error[512];
    u8 variable_results[64]; /* plus one */
};

/* Makes a key's expression the action's `result`. A key that is not given is left out. Returns
 * false with the builder's error set. */
bool expression_compile(struct expression_builder *builder, enum key key, enum probe_result result);

/* Finds and logs the mistakes that need no binary to see. */
bool expression_check_section(const struct probe_spec *spec, const struct section *section);
