/* The functions that a perf map lists. */
#include "runtime/perf_map.h"

#include "base/text.h"
#include "runtime/lines.h"

#include <ctype.h>

/* Where the ":NUMBER" starts that ends at `end`, or null. */
static const char *number_before(const char *text, const char *end)
{
    const char *at = end;

    while (at && at > text && isdigit((u8)at[-1]))
        at--;
    return at && at > text && at < end && at[-1] == ':' ? at - 1 : NULL;
}

/* V8 writes "KIND:TIERNAME FILE:LINE:COLUMN". Both the name and the file may hold spaces. */
static bool describe_javascript(const char *text, struct script_function *function)
{
    const char *column = number_before(text, text + strlen(text));
    const char *line = number_before(text, column) ?: column;
    const char *tier = text + (text_starts_with(text, "o+") || text_starts_with(text, "o*"));
    const char *name = tier + (*tier && strchr("~^+*", *tier));

    name += name > text && *name == '\'';

    const char *file = strstr(name, " /") ?: strstr(name, " file:") ?: strstr(name, " node:") ?: strrchr(name, ' ');

    if (!line || !file || file >= line)
        return false;
    function->first_line = strtoul(line + 1, NULL, 10);
    buffer_add(&function->file, file + 1, line - file - 1);
    buffer_add(&function->name, name, file - name);
    if (!function->name.size)
        buffer_printf(&function->name, "(anonymous) %s:%u",
                      text_base_name(buffer_text(&function->file)), function->first_line);
    return true;
}

void perf_map_describe(const char *entry, struct script_function *function)
{
    static const char *const scripts[] = {
        "JS:", "Eval:", "Script:", "Function:", "LazyCompile:", "InterpretedFunction:"};
    static const char *const stubs[] = {"Builtin:", "BytecodeHandler:", "Handler:", "Stub:"};

    for (size_t i = 0; i < COUNT_OF(scripts); i++)
        if (text_starts_with(entry, scripts[i]) &&
            describe_javascript(entry + strlen(scripts[i]), function))
            return;
    for (size_t i = 0; i < COUNT_OF(stubs); i++)
        function->is_stub |= text_starts_with(entry, stubs[i]);
    buffer_add_text(&function->name, entry);
}

const struct runtime_ops perf_map_runtime = {.line = lines_first_only};
