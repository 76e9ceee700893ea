/* Reads a probe file, however it was saved. inih would not report an empty or repeated section,
 * nor the line of a value, and the errors here need both. */
#include "probe/spec.h"

#include "base/log.h"
#include "base/suggest.h"
#include "base/text.h"

#include <ctype.h>
#include <errno.h>

#define MAX_FILE_SIZE (1 << 20)
#define KEY(name) (1U << KEY_##name)

static const struct {
    const char *name;
    u32 keys;
} kinds[] = {
    [SECTION_RUNTIME] = {"runtime", KEY(NAME)},
    [SECTION_FRAME] = {"frame", KEY(ENTER) | KEY(RETURN) | KEY(NAME) | KEY(FILE) | KEY(LINE) |
                                    KEY(IF) | KEY(RETURN_IF) | KEY(PAIRING) | KEY(ID) | KEY(DEPTH) |
                                    KEY(RETURN_DEPTH) | KEY(UNWIND) | KEY(UNWIND_DEPTH)},
    [SECTION_CONTEXT] = {"context",
                         KEY(ENTER) | KEY(RETURN) | KEY(CLOSE) | KEY(ID) | KEY(NAME) | KEY(HEAP)},
    [SECTION_PHASE] = {"phase", KEY(ENTER) | KEY(RETURN)},
    [SECTION_COUNTER] = {"counter", KEY(AT) | KEY(ADD) | KEY(IF)},
    [SECTION_ALLOC] = {"alloc", KEY(AT) | KEY(SIZE) | KEY(ADDRESS) | KEY(IF)},
    [SECTION_FREE] = {"free", KEY(AT) | KEY(ADDRESS) | KEY(IF)},
};

struct parser {
    struct probe_spec *spec;
    ARRAY(struct section) sections;
    int line;
};

#define fail(parser, ...) spec_error((parser)->spec, NULL, (parser)->line, __VA_ARGS__)

/* What editors and word processors put in place of plain characters. */
static u32 plain_character(u32 character)
{
    if (character == 0xa0 || character == 0x202f || character == 0x3000 || character == '\f')
        return ' ';
    if (character == 0x2018 || character == 0x2019)
        return '\'';
    if (character == 0x201c || character == 0x201d)
        return '"';
    return character == 0x2013 || character == 0x2212 ? '-' : character;
}

/* To UTF-8 with \n at the end of each line. Returns false if it is not text. */
static bool normalise(struct buffer *raw, struct buffer *out)
{
    const char *text = buffer_text(raw), *end = text + raw->size;
    bool is_big_endian = text_starts_with(text, "\xfe\xff") || (raw->size > 1 && !text[0]);
    bool is_utf16 =
        is_big_endian || text_starts_with(text, "\xff\xfe") || (raw->size > 1 && !text[1]);
    u32 previous = 0;

    while (text + is_utf16 < end) {
        u32 character =
            is_utf16 ? (u8)text[is_big_endian] + 256U * (u8)text[!is_big_endian] : text_next(&text);

        text += is_utf16 ? 2 : 0;
        if (!character)
            return false;
        if (character == '\r')
            buffer_add_byte(out, '\n');
        else if (character != 0xfeff && character != 0x200b && character != 0x1a &&
                 !(character == '\n' && previous == '\r'))
            text_add_character(out, plain_character(character));
        previous = character;
    }
    return true;
}

/* No expression has a ';', so that always starts a comment; a path may have a '#'. */
static void cut_comment(char *line)
{
    char quote = 0;

    for (char *at = line; *at; at++) {
        if (quote || *at == '"' || *at == '\'') {
            if (*at == quote)
                quote = 0;
            else if (!quote && strchr(at + 1, *at))
                quote = *at;
        } else if (*at == ';' ||
                   (*at == '#' && (at == line || !isalnum((u8)at[-1]) || isspace((u8)at[1])))) {
            *at = '\0';
            return;
        }
    }
}

static bool parse_heading(struct parser *parser, char *line)
{
    struct suggestions near = {0};

    if (!text_ends_with(line, "]"))
        return fail(parser,
                    "this heading does not end with ']'; write it as [frame] or [phase gc]");
    line[strlen(line) - 1] = '\0';

    char *name = text_unquote(line + 1);
    const char *word = strsep(&name, " \t");

    name = name ? text_unquote(name) : "";
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        suggest_consider(&near, word, kinds[kind].name);
        if (strcasecmp(word, kinds[kind].name) != 0)
            continue;
        array_for_each (known, &parser->sections)
            if (known->kind == kind && strcmp(known->name, name) == 0)
                return fail(parser,
                            "this section repeats the one on line %d; give it another name, as in "
                            "[%s other]",
                            known->line, kinds[kind].name);
        array_push(&parser->sections,
                   {.kind = kind, .name = alloc_text(name), .line = parser->line});
        return true;
    }
    return fail(
        parser, "'%s' is not a kind of section; %s", word,
        suggest_phrase(&near, "use runtime, frame, context, phase, counter, alloc or free"));
}

static bool set(struct parser *parser, struct setting *setting, const char *key, const char *value)
{
    if (setting->text)
        return fail(parser,
                    "'%s' was already given on line %d; remove one, or start another section", key,
                    setting->line);
    if (!*value)
        return fail(parser, "'%s' has no value; give it one, or remove the line", key);
    *setting = (struct setting){alloc_text(value), parser->line};
    return true;
}

static bool set_variable(struct parser *parser, struct section *section, const char *name,
                         const char *value)
{
    if (!isalpha((u8)*name) || name[text_word_length(name)])
        return fail(parser, "'%s' is not a name; use letters, digits and '_'", name);
    array_for_each (known, &section->variables)
        if (strcasecmp(known->name, name) == 0)
            return set(parser, &known->value, name, value);
    array_push(&section->variables, {.name = alloc_text(name)});
    return set(parser, &section->variables.items[section->variables.count - 1].value, name, value);
}

static bool parse_setting(struct parser *parser, char *line)
{
    char *value = line;
    char *key = text_unquote(strsep(&value, "=:"));
    struct suggestions near = {0};
    SCOPED struct buffer allowed = {0};

    if (!value)
        return fail(parser,
                    "'%s' is neither a [section] nor a setting; write KEY = VALUE, or start a "
                    "comment with ';'",
                    key);
    if (!parser->sections.count)
        return fail(parser, "'%s' comes before any section; put a heading such as [frame] above it",
                    key);

    struct section *section = &parser->sections.items[parser->sections.count - 1];

    value = text_unquote(value);
    if (strncasecmp(key, "let", 3) == 0 && isspace((u8)key[3]) && section->kind != SECTION_RUNTIME)
        return set_variable(parser, section, text_trim(key + 3), value);
    for (int id = 0; id < KEY_COUNT; id++)
        if (((kinds[section->kind].keys | KEY(BINARY)) >> id & 1) &&
            strcasecmp(key, key_names[id]) == 0)
            return set(parser, &section->settings[id], key_names[id], value);
    for (int id = 0; id < KEY_COUNT; id++) {
        if ((kinds[section->kind].keys | KEY(BINARY)) >> id & 1) {
            suggest_consider(&near, key, key_names[id]);
            buffer_printf(&allowed, "%s%s", allowed.size ? ", " : "use ", key_names[id]);
        }
    }
    return fail(parser, "'%s' is not a key of [%s]; %s", key, kinds[section->kind].name,
                suggest_phrase(&near, buffer_text(&allowed)));
}

/* A [runtime] applies to the sections after it, and the first also to those before. */
static bool adopt_sections(struct parser *parser)
{
    struct probe_spec *spec = parser->spec;
    const struct section *runtime = NULL;
    size_t adopted = 0;

    array_for_each (section, &parser->sections)
        runtime = runtime || section->kind != SECTION_RUNTIME ? runtime : section;
    if (runtime && runtime->settings[KEY_NAME].text)
        spec->runtime_name = alloc_text(runtime->settings[KEY_NAME].text);
    array_for_each (section, &parser->sections) {
        if (section->kind == SECTION_RUNTIME) {
            runtime = section;
            continue;
        }
        if (runtime && runtime->settings[KEY_BINARY].text && !section->settings[KEY_BINARY].text)
            section->settings[KEY_BINARY] = (struct setting){
                alloc_text(runtime->settings[KEY_BINARY].text), runtime->settings[KEY_BINARY].line};
        if (!spec_complete_section(spec, section))
            return false;

        if (spec->sections.count == MAX_USER_SECTIONS)
            return spec_error(spec, NULL, section->line, "there are too many sections; keep to %d",
                              MAX_USER_SECTIONS);
        array_push(&spec->sections, *section);
        *section = (struct section){0};
        adopted++;
    }
    if (!adopted)
        log_warning("%s has no section but [runtime], so nothing is probed", spec->path);
    return true;
}

static bool parse(struct probe_spec *spec, char *text)
{
    struct parser parser = {.spec = spec};
    bool is_valid = true;

    for (char *line; is_valid && (line = strsep(&text, "\n"));) {
        parser.line++;
        cut_comment(line);
        line = text_trim(line);
        if (*line)
            is_valid = *line == '[' ? parse_heading(&parser, line) : parse_setting(&parser, line);
    }
    is_valid = is_valid && adopt_sections(&parser);
    array_for_each (section, &parser.sections)
        section_free(section);
    array_free(&parser.sections);
    return is_valid;
}

bool spec_read_file(struct probe_spec *spec, const char *path)
{
    SCOPED struct buffer raw = {0}, text = {0};
    bool is_valid = false;

    if (spec->path) {
        log_error("--probes is given twice; put all the sections in one file");
        return false;
    }
    spec->path = alloc_text(path);

    int error = buffer_read_up_to(&raw, path, MAX_FILE_SIZE)
                    ?: raw.size > MAX_FILE_SIZE ? -EFBIG
                                                : 0;

    if (error)
        log_error("cannot read %s: %s; give --probes the path of a probe file", path,
                  strerror(-error));
    else if (!normalise(&raw, &text))
        log_error("%s is not text; give --probes the path of a probe file", path);
    else
        is_valid = parse(spec, buffer_text(&text));
    return is_valid;
}
