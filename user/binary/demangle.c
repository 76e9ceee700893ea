#include "binary/demangle.h"

#include "base/alloc.h"
#include "base/text.h"

#include <fnmatch.h>
#include <libiberty/demangle.h>
#include <stdlib.h>
#include <string.h>

/* The demangler's work can grow steeply with the length. */
#define MAX_MANGLED_LENGTH 4096

/* Go's names have dots too, so a suffix must match whole. */
static void remove_clone_suffix(char *name)
{
    static const char *const suffixes[] = {
        ".cold",       ".cold.[0-9]*",      ".part.[0-9]*",     ".isra.[0-9]*",   ".llvm.[0-9]*",
        ".localalias", ".constprop.[0-9]*", ".lto_priv.[0-9]*", ".__uniq.[0-9]*",
    };

    for (char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.')) {
        for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
            if (fnmatch(suffixes[i], dot, 0) == 0) {
                *dot = '\0';
                return;
            }
        }
    }
}

char *demangle(const char *symbol)
{
    SCOPED char *name = alloc_text(symbol);
    SCOPED char *plain = NULL;

    name[strcspn(name, "@")] = '\0';
    remove_clone_suffix(name);
    if (name[0] == '_' && strlen(name) <= MAX_MANGLED_LENGTH)
        plain = cplus_demangle(name, DMGL_AUTO);
    return alloc_printf("%s%s", plain ? plain : name, text_ends_with(symbol, "@plt") ? "@plt" : "");
}
