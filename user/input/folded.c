/* Folded stacks: on each line "root;...;leaf COUNT". */
#include "input/input.h"

#include "base/reader.h"
#include "base/text.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BLANKS " \t"
#define DIGITS "0123456789"
#define KERNEL_SUFFIX "_[k]"

struct parser {
    struct input input;
    struct table locations; /* by the frame's text */
    ARRAY(u32) stack;
    size_t line_number;
    size_t stack_count;
    size_t stacks_ending_in_a_number;
};

/* py-spy writes "function (file:line)". */
static bool split_place(char *name, const char **file, u32 *line)
{
    char *opening = strstr(name, " ("), *colon = strrchr(name, ':');

    if (!opening || opening == name || !colon || colon < opening)
        return false;

    size_t digits = strspn(colon + 1, DIGITS);

    if (!digits || digits > 9 || strcmp(colon + 1 + digits, ")") != 0)
        return false;
    *line = strtoul(colon + 1, NULL, 10);
    *opening = *colon = '\0';
    *file = opening + 2;
    return true;
}

static u32 add_location(struct profile *profile, char *name)
{
    struct profile_function function = {.kind = input_kind_by_name(name)};
    struct profile_line line = {0};
    u32 mapping = PROFILE_NO_MAPPING;
    const char *file;

    if (text_ends_with(name, KERNEL_SUFFIX)) {
        name[strlen(name) - strlen(KERNEL_SUFFIX)] = '\0';
        function.kind = FUNCTION_KERNEL;
        function.binary = profile_add_string(profile, "[kernel]");
        if (!profile->mappings.count)
            array_push(&profile->mappings, {.end = 1, .file = function.binary});
        mapping = 0;
    } else if (split_place(name, &file, &line.line)) {
        function.kind = FUNCTION_SCRIPT;
        function.file = profile_add_string(profile, file);
    }
    function.name = profile_add_string(profile, *name ? name : "[no name]");
    line.function = profile_add_function(profile, &function);
    return profile_add_location(profile, mapping, 0, &line, 1);
}

static bool add_stack(struct parser *parser, char *text, s64 count)
{
    struct profile *profile = parser->input.profile;

    parser->stack.count = 0;
    for (char *end = *text ? text + strlen(text) : NULL;
         end && parser->stack.count <= MAX_INPUT_DEPTH;) {
        char *separator = memrchr(text, ';', end - text), *name = separator ? separator + 1 : text;
        bool added;
        u32 *location = table_put(&parser->locations, name, end - name, &added);

        *end = '\0';
        if (added)
            *location = add_location(profile, name);
        array_push(&parser->stack, *location);
        end = separator;
    }
    return input_add_sample(&parser->input,
                            (struct profile_sample){parser->stack.items, parser->stack.count,
                                                    profile_add_labels(profile, NULL, 0), &count});
}

/* What follows the last blank, if that is made of digits and points. */
static char *final_number(char *text)
{
    char *word = text + strlen(text);

    while (word > text && strchr(DIGITS ".", word[-1]))
        word--;
    return *word && word > text && strchr(BLANKS, word[-1]) ? word : NULL;
}

static void trim_end(char *text)
{
    for (size_t length = strlen(text); length && strchr(BLANKS, text[length - 1]);)
        text[--length] = '\0';
}

/* A comment can end in a number, as Austin's "# duration: 1000" does, and a frame's name can start
 * with #. */
static bool is_comment(char *line)
{
    if (*line != '#')
        return false;

    char *number = final_number(line), *colon = strrchr(line, ':');

    return !number ||
           (!strchr(line, ';') && (strchr(BLANKS, line[1]) ||
                                   (colon && colon + 1 + strspn(colon + 1, BLANKS) == number)));
}

/* From the first fraction on, the profile counts in millionths. Smaller parts are rounded. */
static bool parse_count(struct input *input, char *number, s64 *count)
{
    char *point = strchr(number, '.');
    const char *digits = point ? point + 1 : "";
    s64 fraction = (s64)(strtod(point ?: "0", NULL) * PROFILE_FRACTIONS + 0.5);
    u64 whole = 0;

    if (point)
        *point = '\0';
    if (digits[strspn(digits, DIGITS)] || (!*number && !*digits) ||
        (*number && !units_parse_count(number, &whole)) || whole > INT64_MAX)
        return false;
    if (fraction && !profile_has_fractions(input->profile, 0)) {
        if (!profile_allow_fractions(input->profile))
            return false;
        input->totals[0] *= PROFILE_FRACTIONS;
    }
    return !__builtin_mul_overflow(
               whole, profile_has_fractions(input->profile, 0) ? PROFILE_FRACTIONS : 1, count) &&
           !__builtin_add_overflow(*count, fraction, count);
}

static bool parse_line(struct parser *parser, char *line)
{
    /* Any line can start with the mark, as files get joined with cat. */
    if (text_starts_with(line, BYTE_ORDER_MARK))
        line += strlen(BYTE_ORDER_MARK);
    trim_end(line);
    line += strspn(line, BLANKS) * (line[strspn(line, BLANKS)] == '#');
    parser->input.lacks_last_newline = false;
    if (!*line || is_comment(line))
        return true;

    char *number = final_number(line);
    s64 count;

    if (!number)
        return input_refuse(&parser->input,
                            "line %zu does not end in a count, so it is %s; give a whole pprof "
                            "file, or lines such as `main;work 12`",
                            parser->line_number,
                            parser->stack_count ? "truncated or damaged"
                                                : "truncated or no profile");
    if (!parse_count(&parser->input, number, &count))
        return input_refuse(&parser->input,
                            "line %zu has a count that is no number, or too large; write counts "
                            "such as 12 or 0.5, with no other separator",
                            parser->line_number);
    *number = '\0';
    trim_end(line);
    parser->stack_count++;
    parser->stacks_ending_in_a_number += final_number(line) != NULL;
    parser->input.lacks_last_newline = true;
    return add_stack(parser, line + strspn(line, BLANKS), count);
}

/* As Windows PowerShell writes a program's output. The static build has no iconv for it. */
static void decode_utf16(struct reader *bytes, bool is_big_endian, struct buffer *out)
{
    for (u32 high = 0; reader_left(bytes);) {
        u16 unit = reader_unsigned(bytes, sizeof(unit));

        unit = is_big_endian ? __builtin_bswap16(unit) : unit;

        bool is_high = (unit & 0xfc00) == 0xd800, ends_pair = high && (unit & 0xfc00) == 0xdc00;

        if (high)
            text_add_character(out, ends_pair ? 0x10000 + ((high & 0x3ff) << 10 | (unit & 0x3ff))
                                              : REPLACEMENT_CHARACTER);
        if (!is_high && !ends_pair)
            text_add_character(out, unit);
        high = is_high ? unit : 0;
    }
}

static void parse_lines(struct parser *parser, const char *text, size_t size)
{
    SCOPED struct buffer line = {0};

    for (size_t at = 0; at < size;) {
        size_t end = at;

        while (end < size && text[end] && text[end] != '\n' && text[end] != '\r')
            end++;
        parser->line_number++;
        if (end < size && !text[end]) {
            input_refuse(&parser->input,
                         "line %zu has a zero byte, so it is damaged; copy or record it again",
                         parser->line_number);
            break;
        }
        line.size = 0;
        buffer_add(&line, text + at, end - at);
        if (!parse_line(parser, buffer_text(&line)))
            break;
        parser->input.lacks_last_newline &= end == size && strchr(DIGITS, text[end - 1]);
        at = end + 1 + (end + 1 < size && text[end] == '\r' && text[end + 1] == '\n');
    }
}

struct input input_parse_folded(const void *data, size_t size)
{
    struct parser parser = {.input.profile = profile_new(), .locations = TABLE_OF(u32)};
    struct reader bytes = reader_over(data, size);
    u64 mark = reader_unsigned(&bytes, 2);
    SCOPED struct buffer decoded = {0};

    profile_add_sample_type(parser.input.profile, "samples", "count");
    parser.input.profile->period = 1;
    parser.input.profile->identity = SAME_NAME_AND_FILE;
    if (mark == 0xfeff || mark == 0xfffe) {
        decode_utf16(&bytes, mark == 0xfffe, &decoded);
        if (bytes.failed)
            input_refuse(&parser.input,
                         "it is truncated, in the middle of a character; copy or record it again");
        data = decoded.data;
        size = decoded.size;
    }
    parse_lines(&parser, data, size);
    if (parser.stack_count && parser.stacks_ending_in_a_number == parser.stack_count)
        input_refuse(&parser.input, "each line ends in two counts, as in a comparison; give the "
                                    "two profiles themselves, one of them with --base");
    table_free(&parser.locations);
    array_free(&parser.stack);
    return input_finish(parser.input);
}
