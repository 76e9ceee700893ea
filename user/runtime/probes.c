/* A runtime that a probe file describes. It is not detected: user/probe/ sets it up. */
#include "runtime/runtime.h"

#include "probe.h"
#include "runtime/lines.h"

static bool read_function(const struct runtime_instance *instance, const struct memory *memory,
                          u64 address, struct script_function *function)
{
    struct probe_name name;

    (void)instance;
    if (!memory_read(memory, address, &name, sizeof(name)))
        return false;
    buffer_add(&function->name, name.name, strnlen(name.name, sizeof(name.name)));
    buffer_add(&function->file, name.file, strnlen(name.file, sizeof(name.file)));
    if (function->name.size == sizeof(name.name) - 1)
        buffer_add_text(&function->name, "…");
    if (function->file.size == sizeof(name.file) - 1)
        buffer_add_text(&function->file, "…");
    if (name.is_unreadable)
        buffer_add_text(&function->name, "[unreadable]");
    else if (name.is_context && name.number)
        buffer_printf(&function->name, "0x%lx", name.number);
    else if (!function->name.size)
        buffer_add_text(&function->name, "[no name]");
    function->first_line = name.is_context ? 0 : name.number;
    return true;
}

const struct runtime_ops probes_runtime = {
    .read_function = read_function, .line = lines_first_only, .context_kind = "context"};
