/*     choice  = compare [ "?" choice ":" choice ]
 *     compare = mask { ("==" | "!=") mask }
 *     mask    = sum { "&" sum }
 *     sum     = product { ("+" | "-") product }
 *     product = value { "*" value }
 *     value   = "-" value | "(" choice ")" | READ "(" choice ")" | NUMBER | NAME
 *
 * Each rule returns the index of the operation that holds its result. */
#include "probe/expression.h"

#include "base/text.h"
#include "binary/usdt.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#define MAX_NESTING 64

struct parser {
    struct expression_builder *builder;
    const char *next;
    int line;
    size_t visible_variables;
    int nesting;
};

__attribute__((format(printf, 2, 3))) static u8 fail(struct parser *parser, const char *format, ...)
{
    struct expression_builder *builder = parser->builder;
    va_list arguments;

    va_start(arguments, format);
    if (!builder->error[0]) {
        vsnprintf(builder->error, sizeof(builder->error), format, arguments);
        builder->error_line = parser->line;
    }
    va_end(arguments);
    parser->next = "";
    return 0;
}

static u8 emit(struct parser *parser, struct probe_operation operation)
{
    struct probe_action *action = parser->builder->action;

    /* Nothing changes while an action runs, so what was computed once need not be again. */
    for (u8 i = 0; i < action->operation_count; i++)
        if (memcmp(&action->operations[i], &operation, sizeof(operation)) == 0)
            return i;
    if (action->operation_count == MAX_PROBE_OPERATIONS)
        return fail(parser, "this section's expressions take more than %d steps; simplify them",
                    MAX_PROBE_OPERATIONS);
    action->operations[action->operation_count] = operation;
    return action->operation_count++;
}

static u8 emit_constant(struct parser *parser, u64 value)
{
    return emit(parser, (struct probe_operation){.code = OP_CONSTANT, .value = value});
}

static u8 emit_binary(struct parser *parser, enum probe_opcode code, u8 a, u8 b)
{
    return emit(parser, (struct probe_operation){.code = code, .a = a, .b = b});
}

static u8 emit_register(struct parser *parser, int reg)
{
    return emit_binary(parser, OP_REGISTER, reg, 0);
}

/* Nearly every read is of a base plus a constant. Those two steps, if they are new, fold in. */
static u8 emit_load(struct parser *parser, u8 address, int size, u8 count_before)
{
    struct probe_action *action = parser->builder->action;
    const struct probe_operation *sum = &action->operations[address];
    struct probe_operation load = {.code = OP_LOAD, .a = address, .b = size};

    if (sum->code == OP_ADD && action->operations[sum->b].code == OP_CONSTANT) {
        load.a = sum->a;
        load.value = action->operations[sum->b].value;
        for (u8 step = address;
             step + 1 == action->operation_count && step >= count_before && step > load.a &&
             !memchr(parser->builder->variable_results, step + 1,
                     sizeof(parser->builder->variable_results)) &&
             (step == address || step == sum->b);
             step--)
            action->operation_count--;
    }
    return emit(parser, load);
}

static u8 emit_usdt_argument(struct parser *parser, int number)
{
    struct usdt_argument argument;
    const char *refusal = usdt_argument(parser->builder->source.usdt, number, &argument);

    if (refusal)
        return fail(parser, "arg%d cannot be used, as %s; `readelf -n` shows the arguments", number,
                    refusal);

    bool has_base = argument.base != NO_REGISTER;
    u8 value =
        has_base ? emit_register(parser, argument.base) : emit_constant(parser, argument.value);

    if (argument.index != NO_REGISTER) {
        u8 index = emit_register(parser, argument.index);

        value = emit_binary(
            parser, OP_ADD, value,
            emit_binary(parser, OP_MULTIPLY, index, emit_constant(parser, argument.scale)));
    }
    if (argument.is_in_memory)
        value = emit(parser, (struct probe_operation){.code = OP_LOAD,
                                                      .a = value,
                                                      .b = argument.size,
                                                      .value = has_base ? argument.value : 0});
    if (argument.size == 8)
        return value;
    if (argument.is_signed)
        return emit_binary(parser, OP_EXTEND_SIGNED, value, argument.size);
    return emit_binary(parser, OP_AND, value,
                       emit_constant(parser, (1ULL << 8 * argument.size) - 1));
}

static u8 emit_argument(struct parser *parser, int number)
{
    const struct argument_source *source = &parser->builder->source;

    parser->builder->uses_arguments = true;
    if (source->usdt)
        return emit_usdt_argument(parser, number);
    return emit_register(parser,
                         source->is_go ? GO_ARGUMENT_REGISTER(number) : ARGUMENT_REGISTER(number));
}

static bool accept(struct parser *parser, const char *token)
{
    parser->next += strspn(parser->next, " \t");
    if (!text_starts_with(parser->next, token))
        return false;
    parser->next += strlen(token);
    return true;
}

static void expect(struct parser *parser, const char *token)
{
    if (accept(parser, token))
        return;
    if (*parser->next)
        fail(parser, "'%s' is expected before '%s'; check the brackets and operators", token,
             parser->next);
    else
        fail(parser, "'%s' is missing at the end; check the brackets", token);
}

static void expect_end(struct parser *parser)
{
    if (accept(parser, "") && *parser->next)
        fail(parser,
             "'%s' is left over; check the brackets, and use only + - * & == != ?:", parser->next);
}

static u8 parse_choice(struct parser *parser);

static u8 parse_variable(struct parser *parser, size_t index)
{
    struct expression_builder *builder = parser->builder;
    const struct setting *value = &builder->section->variables.items[index].value;
    struct parser inner = {builder, value->text, value->line, index, parser->nesting};

    if (index >= sizeof(builder->variable_results))
        return fail(parser, "there are too many `let` lines; keep to %zu",
                    sizeof(builder->variable_results));
    if (!builder->variable_results[index]) {
        builder->variable_results[index] = parse_choice(&inner) + 1;
        expect_end(&inner);
    }
    return builder->variable_results[index] - 1;
}

static u8 parse_read(struct parser *parser, int size, bool is_signed)
{
    u8 count_before = parser->builder->action->operation_count;

    expect(parser, "(");

    u8 value = emit_load(parser, parse_choice(parser), size, count_before);

    expect(parser, ")");
    return is_signed && size < 8 ? emit_binary(parser, OP_EXTEND_SIGNED, value, size) : value;
}

static u8 parse_name(struct parser *parser, const char *name)
{
    static const char *const reads[] = {"u8", "u16", "u32", "u64", "i8", "i16", "i32", "i64"};

    for (size_t i = 0; i < COUNT_OF(reads); i++)
        if (strcasecmp(name, reads[i]) == 0)
            return parse_read(parser, 1 << i % 4, i >= 4);
    if (strncasecmp(name, "arg", 3) == 0 && name[3] >= '0' && name[3] < '0' + FUNCTION_ARGUMENTS &&
        !name[4])
        return emit_argument(parser, name[3] - '0');
    if (strcasecmp(name, "retval") == 0) {
        parser->builder->uses_return_value = true;
        return emit_register(parser, REGISTER_RESULT);
    }
    for (size_t i = 0; i < parser->visible_variables; i++)
        if (strcasecmp(name, parser->builder->section->variables.items[i].name) == 0)
            return parse_variable(parser, i);
    if (strcasecmp(name, "str") == 0)
        return fail(parser, "a number is needed here, and str() gives text; use it only as the "
                            "whole of 'name' or 'file'");
    return fail(
        parser,
        "'%s' is not known; use arg0 to arg5, retval, a number, u8() to u64(), or an earlier `let`",
        name);
}

static u8 parse_word(struct parser *parser)
{
    size_t length = text_word_length(parser->next);
    char word[64], *end;

    if (!length)
        return *parser->next ? fail(parser, "a value is expected before '%s'; check the operators",
                                    parser->next)
                             : fail(parser, "a value is missing at the end; check the operators");
    snprintf(word, sizeof(word), "%.*s", (int)length, parser->next);
    parser->next += length;
    if (!isdigit((u8)word[0]))
        return parse_name(parser, word);
    errno = 0;

    u64 number = strtoull(word, &end, strncasecmp(word, "0x", 2) == 0 ? 16 : 10);

    return *end || errno ? fail(parser, "'%s' is not a number; write it as 24 or 0x18", word)
                         : emit_constant(parser, number);
}

static u8 parse_value(struct parser *parser)
{
    u8 value;

    if (++parser->nesting > MAX_NESTING)
        return fail(parser, "this expression nests more than %d deep; simplify it", MAX_NESTING);
    if (accept(parser, "-")) {
        value = parse_value(parser);
        value = emit_binary(parser, OP_SUBTRACT, emit_constant(parser, 0), value);
    } else if (accept(parser, "(")) {
        value = parse_choice(parser);
        expect(parser, ")");
    } else {
        value = parse_word(parser);
    }
    parser->nesting--;
    return value;
}

static u8 parse_binary(struct parser *parser, int level)
{
    static const struct {
        const char *token;
        int level;
        enum probe_opcode code;
    } operators[] = {
        {"==", 0, OP_EQUAL}, {"!=", 0, OP_EQUAL},   {"&", 1, OP_AND},
        {"+", 2, OP_ADD},    {"-", 2, OP_SUBTRACT}, {"*", 3, OP_MULTIPLY},
    };

    if (level > 3)
        return parse_value(parser);

    u8 value = parse_binary(parser, level + 1);

    for (size_t i = 0; i < COUNT_OF(operators);) {
        if (operators[i].level != level || !accept(parser, operators[i].token)) {
            i++;
            continue;
        }
        value = emit_binary(parser, operators[i].code, value, parse_binary(parser, level + 1));
        if (operators[i].token[0] == '!')
            value = emit_binary(parser, OP_EQUAL, value, emit_constant(parser, 0));
        i = 0;
    }
    return value;
}

static u8 parse_choice(struct parser *parser)
{
    struct probe_operation choice = {.code = OP_SELECT, .a = parse_binary(parser, 0)};

    if (!accept(parser, "?"))
        return choice.a;
    parser->nesting++;
    choice.b = parse_choice(parser);
    expect(parser, ":");
    choice.c = parse_choice(parser);
    parser->nesting--;
    return emit(parser, choice);
}

static void parse_text(struct parser *parser, u8 *results)
{
    if (text_word_length(parser->next) != 3 || strncasecmp(parser->next, "str", 3) != 0) {
        fail(parser,
             "text is needed here, and '%s' is not; write str(ADDRESS) or str(ADDRESS, LENGTH)",
             parser->next);
        return;
    }
    parser->next += 3;
    expect(parser, "(");
    results[0] = parse_choice(parser);
    if (accept(parser, ","))
        results[1] = parse_choice(parser);
    expect(parser, ")");
}

bool expression_compile(struct expression_builder *builder, enum key key, enum probe_result result)
{
    const struct setting *setting = &builder->section->settings[key];
    struct parser parser = {builder, setting->text, setting->line,
                            builder->section->variables.count, 0};

    if (!setting->text)
        return true;
    if (result == RESULT_NAME || result == RESULT_FILE)
        parse_text(&parser, &builder->action->results[result]);
    else
        builder->action->results[result] = parse_choice(&parser);
    expect_end(&parser);
    return !builder->error[0];
}

bool expression_check_section(const struct probe_spec *spec, const struct section *section)
{
    struct probe_action action;

    for (size_t i = 0; i < section->variables.count; i++) {
        struct expression_builder builder = {.section = section,
                                             .action = memset(&action, 0, sizeof(action))};

        parse_variable(&(struct parser){.builder = &builder, .line = section->line}, i);
        if (builder.error[0])
            return spec_error(spec, section, builder.error_line, "%s", builder.error);
    }
    for (enum key key = KEY_NAME; key < KEY_COUNT; key++) {
        struct expression_builder builder = {.section = section,
                                             .action = memset(&action, 0, sizeof(action))};

        if (!expression_compile(&builder, key,
                                key == KEY_NAME || key == KEY_FILE ? RESULT_NAME : RESULT_VALUE))
            return spec_error(spec, section, builder.error_line, "%s", builder.error);
        if (builder.uses_return_value && section->kind != SECTION_COUNTER &&
            (section->kind != SECTION_ALLOC || key != KEY_ADDRESS))
            return spec_error(spec, section, section->settings[key].line,
                              "retval is not known yet when '%s' is evaluated; use the arguments",
                              key_names[key]);
    }
    return true;
}
