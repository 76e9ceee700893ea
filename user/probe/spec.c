/* What a section's keys mean together. */
#include "probe/spec.h"

#include "base/log.h"
#include "base/text.h"
#include "probe/allocators.h"
#include "probe/expression.h"

#include <stdarg.h>
#include <stdio.h>

const char *const key_names[KEY_COUNT] = {
    [KEY_BINARY] = "binary",
    [KEY_ENTER] = "enter",
    [KEY_RETURN] = "return",
    [KEY_CLOSE] = "close",
    [KEY_AT] = "at",
    [KEY_PAIRING] = "pairing",
    [KEY_NAME] = "name",
    [KEY_FILE] = "file",
    [KEY_LINE] = "line",
    [KEY_ID] = "id",
    [KEY_HEAP] = "heap",
    [KEY_DEPTH] = "depth",
    [KEY_RETURN_DEPTH] = "return_depth",
    [KEY_IF] = "if",
    [KEY_UNWIND] = "unwind",
    [KEY_UNWIND_DEPTH] = "unwind_depth",
    [KEY_RETURN_IF] = "return_if",
    [KEY_ADD] = "add",
    [KEY_SIZE] = "size",
    [KEY_ADDRESS] = "address",
};

bool spec_error(const struct probe_spec *spec, const struct section *section, int line,
                const char *format, ...)
{
    char cause[2048];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(cause, sizeof(cause), format, arguments);
    va_end(arguments);
    if (section && section->kind == SECTION_FUNCTION)
        log_error("--func %s: %s", section->name, cause);
    else
        log_error("%s:%d: %s", spec->path, line, cause);
    return false;
}

section_set spec_sections(const struct probe_spec *spec, u32 kinds)
{
    section_set sections = 0;

    for (size_t index = 0; index < spec->sections.count; index++)
        sections |= (section_set)(kinds >> spec->sections.items[index].kind & 1) << index;
    return sections;
}

bool spec_has(const struct probe_spec *spec, enum section_kind kind)
{
    return spec_sections(spec, 1U << kind);
}

static bool parse_offset(const char *text, u64 *offset)
{
    char *end;

    *offset = strtoull(text, &end, 16);
    return end > text + 2 && !*end && *offset <= UINT32_MAX;
}

/* `text` is edited. Returns false if it is not a point. */
static bool parse_point(char *text, struct point *point)
{
    char *rest = text;
    char *scheme = text_unquote(strsep(&rest, ":"));

    if (!rest)
        return false;
    rest = text_unquote(rest);
    if (strcasecmp(scheme, "usdt") == 0) {
        char *provider = text_trim(strsep(&rest, ":"));

        if (!rest || !*provider || !*(rest = text_trim(rest)) || strchr(rest, ':'))
            return false;
        point->kind = POINT_USDT;
        point->name = alloc_printf("%s:%s", provider, rest);
        return true;
    }
    point->kind = strncasecmp(rest, "0x", 2) == 0 ? POINT_OFFSET : POINT_SYMBOL;
    if (strcasecmp(scheme, "uprobe") != 0 || !*rest ||
        (point->kind == POINT_OFFSET && !parse_offset(rest, &point->offset)))
        return false;
    point->name = alloc_text(rest);
    return true;
}

/* A C++ name can hold commas too, so only one before a point's scheme separates. */
static char *split_at_next_point(char *text)
{
    for (char *comma = text; (comma = strchr(comma, ',')); comma++) {
        const char *next = comma + 1 + strspn(comma + 1, " \t\"'");

        if (!strncasecmp(next, "uprobe", 6) || !strncasecmp(next, "usdt", 4) ||
            !strchr(text, '<')) {
            *comma = '\0';
            return comma + 1;
        }
    }
    return NULL;
}

static bool add_points(const struct probe_spec *spec, struct section *section, enum key key)
{
    const struct setting *setting = &section->settings[key];
    SCOPED char *list = alloc_text(setting->text ?: "");
    bool is_valid = true;

    for (char *item = setting->text ? list : NULL, *next; item && is_valid; item = next) {
        struct point point = {.key = key};

        next = split_at_next_point(item);
        is_valid = parse_point(text_unquote(item), &point);
        if (is_valid)
            array_push(&section->points, point);
    }
    return is_valid || spec_error(spec, section, setting->line,
                                  "'%s' is not a point; write uprobe:SYMBOL, uprobe:0xOFFSET or "
                                  "usdt:PROVIDER:NAME%s",
                                  setting->text, key == KEY_RETURN ? ", or auto" : "");
}

static bool require(const struct probe_spec *spec, const struct section *section, enum key key,
                    const char *example)
{
    return section->settings[key].text ||
           spec_error(spec, section, section->line,
                      "this section has no '%s'; add one, such as `%s = %s`", key_names[key],
                      key_names[key], example);
}

static bool has_required_keys(const struct probe_spec *spec, const struct section *section)
{
    if ((section->kind == SECTION_PHASE || section->kind == SECTION_COUNTER) && !*section->name)
        return spec_error(spec, section, section->line, "this section has no name; write it as %s",
                          section->kind == SECTION_PHASE ? "[phase gc]" : "[counter messages]");
    switch (section->kind) {
    case SECTION_FRAME:
        return require(spec, section, KEY_ENTER, "uprobe:SYMBOL") &&
               require(spec, section, KEY_RETURN, "auto");
    case SECTION_CONTEXT:
        return require(spec, section, KEY_ENTER, "uprobe:SYMBOL") &&
               require(spec, section, KEY_ID, "arg0");
    case SECTION_PHASE:
        return require(spec, section, KEY_ENTER, "uprobe:SYMBOL");
    case SECTION_ALLOC:
        return require(spec, section, KEY_AT, "uprobe:SYMBOL") &&
               require(spec, section, KEY_SIZE, "arg0");
    case SECTION_FREE:
        return require(spec, section, KEY_AT, "uprobe:SYMBOL") &&
               require(spec, section, KEY_ADDRESS, "arg0");
    default:
        return require(spec, section, KEY_AT, "uprobe:SYMBOL");
    }
}

static bool choose_pairing(const struct probe_spec *spec, struct section *section)
{
    static const enum key only_with_points[] = {KEY_PAIRING,     KEY_DEPTH, KEY_RETURN_DEPTH,
                                                KEY_RETURN_IF,   KEY_ID,    KEY_UNWIND,
                                                KEY_UNWIND_DEPTH};
    const struct setting *settings = section->settings, *pairing = &settings[KEY_PAIRING];

    if (!settings[KEY_RETURN].text) {
        section->pairing = PAIR_BY_SWITCH;
        return true;
    }
    if (strcasecmp(settings[KEY_RETURN].text, "auto") == 0) {
        section->pairing = PAIR_BY_CALL;
        for (size_t i = 0; section->kind == SECTION_FRAME && i < COUNT_OF(only_with_points); i++)
            if (settings[only_with_points[i]].text)
                return spec_error(spec, section, settings[only_with_points[i]].line,
                                  "'%s' has no use with `return = auto`; remove it",
                                  key_names[only_with_points[i]]);
        return true;
    }
    if (pairing->text && strcasecmp(pairing->text, "order") != 0 &&
        strcasecmp(pairing->text, "stack") != 0)
        return spec_error(spec, section, pairing->line,
                          "'%s' is not a pairing; write stack or order", pairing->text);
    if (!!pairing->text + !!settings[KEY_DEPTH].text + !!settings[KEY_ID].text > 1)
        return spec_error(spec, section, section->line,
                          "'pairing', 'depth' and 'id' each say how returns pair; keep one");
    if (((settings[KEY_RETURN_DEPTH].text || settings[KEY_UNWIND].text) &&
         !require(spec, section, KEY_DEPTH, "u32(arg0 + 8)")) ||
        (settings[KEY_UNWIND].text && !require(spec, section, KEY_UNWIND_DEPTH, "arg1")) ||
        (settings[KEY_UNWIND_DEPTH].text && !require(spec, section, KEY_UNWIND, "uprobe:SYMBOL")))
        return false;
    if (settings[KEY_DEPTH].text)
        section->pairing = PAIR_BY_DEPTH;
    else if (section->kind != SECTION_FRAME || settings[KEY_ID].text ||
             (pairing->text && strcasecmp(pairing->text, "order") == 0))
        section->pairing = PAIR_BY_ORDER;
    else
        section->pairing = PAIR_BY_STACK;
    return add_points(spec, section, KEY_RETURN) && add_points(spec, section, KEY_UNWIND);
}

bool spec_complete_section(const struct probe_spec *spec, struct section *section)
{
    return has_required_keys(spec, section) && add_points(spec, section, KEY_ENTER) &&
           add_points(spec, section, KEY_AT) && add_points(spec, section, KEY_CLOSE) &&
           choose_pairing(spec, section) && expression_check_section(spec, section);
}

bool spec_add_function(struct probe_spec *spec, const char *text)
{
    struct section section = {.kind = SECTION_FUNCTION, .pairing = PAIR_BY_CALL};
    struct point point = {.key = KEY_ENTER};
    const char *colon = strchr(text, ':');
    bool has_binary = colon && colon[1] != ':'; /* two colons belong to a C++ name */
    const char *symbol = has_binary ? colon + 1 : text;

    array_for_each (known, &spec->sections)
        if (known->kind == SECTION_FUNCTION && strcmp(known->name, text) == 0)
            return true;
    point.kind = strncasecmp(symbol, "0x", 2) == 0 ? POINT_OFFSET : POINT_SYMBOL;
    if (!*symbol || colon == text ||
        (point.kind == POINT_OFFSET && !parse_offset(symbol, &point.offset))) {
        log_error("'%s' is not a function; give --func SYMBOL or BINARY:SYMBOL", text);
        return false;
    }
    if (spec->sections.count == MAX_USER_SECTIONS) {
        log_error("there are too many probes; give at most %d functions and sections",
                  MAX_USER_SECTIONS);
        return false;
    }
    section.name = alloc_text(text);
    point.name = alloc_text(symbol);
    if (has_binary)
        section.settings[KEY_BINARY].text = alloc_printf("%.*s", (int)(colon - text), text);
    array_push(&section.points, point);
    array_push(&spec->sections, section);
    return true;
}

static void add_allocator(struct probe_spec *spec, const struct allocator *allocator,
                          enum runtime_id runtime)
{
    array_push(&spec->sections, {.kind = SECTION_ALLOCATOR,
                                 .name = alloc_text(allocator->functions->name),
                                 .pairing = PAIR_BY_SWITCH,
                                 .runtime = runtime,
                                 .allocator = allocator});
}

void spec_add_allocators(struct probe_spec *spec)
{
    add_allocator(spec, &malloc_family, RUNTIME_probes);
    for (int runtime = 0; spec->watches_objects && runtime < RUNTIME_COUNT; runtime++)
        if (runtimes[runtime]->allocator)
            add_allocator(spec, runtimes[runtime]->allocator, runtime);
}

static void add_for_runtime(struct probe_spec *spec, enum section_kind kind,
                            enum runtime_id runtime)
{
    array_push(
        &spec->sections,
        {.kind = kind, .name = alloc_text(""), .pairing = PAIR_BY_SWITCH, .runtime = runtime});
}

void spec_add_slow_paths(struct probe_spec *spec)
{
    for (int runtime = 0; runtime < RUNTIME_COUNT; runtime++)
        if (runtimes[runtime]->allocation_hooks)
            add_for_runtime(spec, SECTION_SLOW_PATHS, runtime);
}

section_set spec_slow_paths_of(const struct probe_spec *spec, enum runtime_id runtime)
{
    section_set found = 0;

    for (size_t index = 0; index < spec->sections.count; index++)
        found |= (section_set)(spec->sections.items[index].runtime == runtime) << index;
    return found & spec_sections(spec, 1U << SECTION_SLOW_PATHS);
}

void spec_add_hooks(struct probe_spec *spec, u8 needs)
{
    spec->hook_needs = needs;
    for (int runtime = 0; runtime < RUNTIME_COUNT; runtime++)
        if (runtimes[runtime]->hooks)
            add_for_runtime(spec, SECTION_HOOKS, runtime);
}

void spec_remove(struct probe_spec *spec, enum section_kind kind)
{
    size_t kept = 0;

    array_for_each (section, &spec->sections) {
        if (section->kind == kind)
            section_free(section);
        else
            spec->sections.items[kept++] = *section;
    }
    spec->sections.count = kept;
}

void spec_finish(struct probe_spec *spec)
{
    static const struct {
        const char *symbol;
        const char *value;
        enum probe_action_kind action;
        u8 flags;
    } jumps[] = {
        {"__cxa_throw", NULL, ACTION_THROW, 0},
        {"__cxa_begin_catch", NULL, ACTION_CATCH, 0},
        {"longjmp", "arg0", ACTION_LONGJMP, 0}, /* in glibc also _longjmp and siglongjmp */
        {"__longjmp_chk", "arg0", ACTION_LONGJMP, 0},
        {"swapcontext", "arg1", ACTION_SWAP_STACK, ACTION_SAVES_STACK},
        {"setcontext", "arg0", ACTION_SWAP_STACK, 0},
    };
    bool has_contexts = spec_has(spec, SECTION_CONTEXT), has_stack_frames = false;

    array_for_each (section, &spec->sections)
        has_stack_frames |= section->pairing <= PAIR_BY_STACK || section->kind == SECTION_CONTEXT ||
                            section->kind == SECTION_PHASE;
    for (size_t i = 0; has_stack_frames && i < COUNT_OF(jumps); i++) {
        struct section section = {.kind = SECTION_JUMP,
                                  .name = alloc_text(jumps[i].symbol),
                                  .jump_action = jumps[i].action,
                                  .jump_flags = jumps[i].flags};

        section.settings[KEY_ID].text = jumps[i].value ? alloc_text(jumps[i].value) : NULL;
        array_push(&section.points, {.key = KEY_AT, .name = alloc_text(jumps[i].symbol)});
        /* Where the user describes contexts, those say which stack runs. */
        if (has_contexts && jumps[i].action == ACTION_SWAP_STACK)
            section_free(&section);
        else
            array_push(&spec->sections, section);
    }
}

void section_free(struct section *section)
{
    for (int key = 0; key < KEY_COUNT; key++)
        free(section->settings[key].text);
    array_for_each (variable, &section->variables) {
        free(variable->name);
        free(variable->value.text);
    }
    array_for_each (point, &section->points)
        free(point->name);
    array_free(&section->variables);
    array_free(&section->points);
    free(section->name);
}

void spec_free(struct probe_spec *spec)
{
    array_for_each (section, &spec->sections)
        section_free(section);
    array_free(&spec->sections);
    free(spec->path);
    free(spec->runtime_name);
}
