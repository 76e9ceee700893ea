/* A symbol is a prefix, then each scope as LENGTH NAME _, and the function. A `def` has a serial
 * number before its name, which can look like one more scope. */
#include "binary/cython.h"

#include "base/text.h"

#include <ctype.h>
#include <string.h>

/* What follows the prefix, or null. */
static const char *skip_prefix(const char *symbol, bool *has_serial)
{
    static const char *const prefixes[] = {"__pyx_f_", "__pyx_pf_", "__pyx_pw_", "__pyx_gb_"};

    if (text_starts_with(symbol, "__pyx_fuse_"))
        symbol = strstr(symbol + 1, "__pyx_") ?: symbol;
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        *has_serial = i > 0;
        if (text_starts_with(symbol, prefixes[i]))
            return symbol + strlen(prefixes[i]);
    }
    return NULL;
}

char *cython_name(const char *symbol, const char *path)
{
    const char *module = text_base_name(path);
    size_t module_length = strcspn(module, ".");
    SCOPED struct buffer name = {0};
    bool has_serial, is_in_module = false;
    const char *rest = skip_prefix(symbol, &has_serial);

    if (!rest)
        return NULL;
    while (isdigit((u8)*rest)) {
        char *scope;
        size_t length = strtoul(rest, &scope, 10);
        bool is_scope = length < strlen(scope) && scope[length] == '_' && scope[length + 1];
        bool is_module =
            is_scope && !is_in_module && length == module_length && !strncmp(scope, module, length);

        /* Only the first `def` of a class has no serial. */
        if (!is_scope || (has_serial && !is_module && !isdigit((u8)scope[length + 1]) &&
                          !isupper((u8)scope[*scope == '_']) && length % 2 == 0)) {
            rest = scope;
            break;
        }
        buffer_printf(&name, "%.*s.", (int)length, scope);
        name.size = is_module ? 0 : name.size;
        is_in_module |= is_module;
        rest = scope + length + 1;
    }
    buffer_add_text(&name, rest);
    return *rest ? alloc_text(buffer_text(&name)) : NULL;
}

bool cython_is_wrapper(const char *symbol)
{
    return symbol && text_starts_with(symbol, "__pyx_pw_");
}
