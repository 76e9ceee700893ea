/* PHP as a runtime. What differs between versions is taken from the code of exported functions. */
#include "runtime/php.h"

#include "base/text.h"
#include "binary/code_search.h"
#include "binary/derived_rules.h"
#include "runtime/lines.h"
#include "runtime/runtime.h"

#include <stdio.h>

#define OLDEST_MINOR 2
#define NEWEST_MINOR 5
#define MIN_FILE_OFFSET 128
#define MAX_FILE_OFFSET 256

struct php {
    struct interpreter interpreter;
    struct php_config linked;
};

static bool find_version(const struct elf_file *file, long *major, long *minor)
{
    static const char header[] = "X-Powered-By: PHP/";
    u64 found = runtime_find_constant(file, header, strlen(header));
    char version[8] = {0}, *rest;

    if (!found || !elf_file_read(file, found + strlen(header), version, sizeof(version) - 1))
        return false;
    *major = strtol(version, &rest, 10);
    *minor = *rest == '.' ? strtol(rest + 1, NULL, 10) : 0;
    return true;
}

/* The function first loads the variable, or the address of its struct. */
static u64 find_current_frame(const struct elf_file *file)
{
    struct memory_operands operands =
        code_operands(file, code_of_symbol(file, "zend_get_executed_scope"));
    struct elf_symbol globals;

    if (operands.count < 2 || !operands.all[0].is_address ||
        !elf_file_find_symbol(file, "executor_globals", &globals))
        return 0;
    if (operands.all[0].size && operands.all[0].value - globals.address < globals.size)
        return operands.all[0].value;
    return operands.all[1].value < globals.size ? globals.address + operands.all[1].value : 0;
}

static u64 find_function_file(const struct elf_file *file)
{
    struct memory_operands operands =
        code_operands(file, code_of_symbol(file, "zend_get_executed_filename_ex"));

    for (size_t i = 0; i < operands.count; i++)
        if (operands.all[i].value >= MIN_FILE_OFFSET && operands.all[i].value < MAX_FILE_OFFSET)
            return operands.all[i].value;
    return 0;
}

static u64 find_heap(const struct elf_file *file)
{
    struct memory_operands operands =
        code_operands(file, code_of_symbol(file, "zend_memory_usage"));

    for (size_t i = 1; i < operands.count && operands.all[0].is_address; i++)
        if (operands.all[i].value == PHP_HEAP_SIZE)
            return operands.all[0].value;
    return 0;
}

static const char *identify(struct php *php, const struct elf_file *file)
{
    struct elf_symbol server;
    long major, minor;

    snprintf(php->interpreter.version, sizeof(php->interpreter.version), "This PHP");
    if (!find_version(file, &major, &minor))
        return "does not say its version";
    snprintf(php->interpreter.version, sizeof(php->interpreter.version), "PHP %ld.%ld", major,
             minor);
    if (major != 8 || minor < OLDEST_MINOR || minor > NEWEST_MINOR)
        return "is not a version that this tracer knows (8.2 to 8.5 are)";
    if (!elf_file_find_symbol(file, "sapi_globals", &server))
        return "is a thread-safe build, which this tracer cannot read";
    php->linked = (struct php_config){find_current_frame(file), find_heap(file),
                                      server.address + PHP_SERVER_SCRIPT,
                                      .function_file = find_function_file(file)};
    return php->linked.frame && php->linked.heap && php->linked.function_file
               ? NULL
               : "is a build whose structures this tracer does not know";
}

static struct interpreter *detect(const struct elf_file *file, const struct unwind_table *table)
{
    if (!elf_file_find_symbol(file, "php_request_startup", NULL))
        return NULL;

    struct php *php = alloc_zeroed(sizeof(*php));

    php->interpreter.refusal = identify(php, file);
    interpreter_add_code(&php->interpreter, file, table, code_of_symbol(file, "execute_ex"),
                         FRAME_EVALUATOR);
    php->linked.evaluator_rule = rule_after_prologue(file, php->interpreter.code[0].range);
    return &php->interpreter;
}

static enum attach_result attach(struct runtime_instance *instance, const struct memory *memory,
                                 const struct loaded_files *files)
{
    struct php_config config = ((const struct php *)instance->interpreter)->linked;
    struct elf_span code = elf_file_section(files->interpreters[0].elf, ".text");
    u64 bias = files->interpreters[0].bias;

    (void)memory;
    config.frame += bias;
    config.heap += bias;
    config.script += bias;
    config.code_start = bias + code.address;
    config.code_size = code.size;
    config.evaluator = loaded_code(files, instance->interpreter->code[0].range.offset);
    memcpy(instance->config.words, &config, sizeof(config));
    return ATTACH_DONE;
}

/* An anonymous class's name goes on after a zero byte, and PHP prints it up to there. */
static bool add_text(const struct memory *memory, u64 text, struct buffer *to)
{
    u64 length = text ? memory_word(memory, text + PHP_TEXT_LENGTH) : 0;
    bool is_read = !text || (length && memory_append_text(memory, text + PHP_TEXT_DATA,
                                                          MIN(length, PHP_MAX_TEXT), to));

    if (length > PHP_MAX_TEXT)
        buffer_add_text(to, "…");
    return is_read;
}

static void name_top_level(struct script_function *function, u32 inclusion)
{
    static const char *const kinds[] = {
        [2] = "include", [4] = "include_once", [8] = "require", [16] = "require_once"};

    if (inclusion < COUNT_OF(kinds) && kinds[inclusion])
        buffer_printf(&function->name, "%s(%s)", kinds[inclusion],
                      text_base_name(buffer_text(&function->file)));
    else
        buffer_add_text(&function->name, inclusion ? "eval" : "{main}");
}

static bool read_function(const struct runtime_instance *instance, const struct memory *memory,
                          u64 address, struct script_function *function)
{
    struct function_facts facts;
    const u64 *words = facts.words;

    (void)instance;
    if (address != PHP_LABEL_FUNCTION)
        return memory_append_text(memory, address, PHP_MAX_TEXT, &function->name);
    if (!memory_read(memory, FUNCTION_FACTS_ADDRESS, &facts, sizeof(facts)) ||
        !add_text(memory, words[PHP_FACT_FILE], &function->file))
        return false;
    function->first_line = words[PHP_FACT_PLACE];
    if (!words[PHP_FACT_NAME]) {
        name_top_level(function, words[PHP_FACT_PLACE] >> 32);
        return true;
    }
    if (!add_text(memory, words[PHP_FACT_CLASS], &function->name))
        return false;
    buffer_add_text(&function->name, function->name.size ? "::" : "");
    return add_text(memory, words[PHP_FACT_NAME], &function->name);
}

/* A request that began before the attach, and has had no tick, is not known yet. */
static void read_statistics(struct runtime_instance *instance, const struct memory *memory,
                            const struct reading_sink *sink)
{
    const struct php_config *config = (const struct php_config *)instance->config.words;
    u64 heap = memory_word(memory, config->heap), used = memory_word(memory, heap + PHP_HEAP_SIZE);
    struct reading reading = {.id = config->script,
                              .label = memory_word(memory, config->script),
                              .may_be_of_next = true,
                              .used_bytes = used ? used + 1 : 0,
                              .peak_bytes =
                                  used ? memory_word(memory, heap + PHP_HEAP_PEAK) + 1 : 0};

    for (size_t i = 0; i < sink->known_count; i++)
        reading.serial = MAX(reading.serial, sink->known[i].serial);
    if (sink->known_count || (reading.label && memory_word(memory, config->frame)))
        sink->take(sink->context, &reading, memory);
}

/* zend_deactivate() runs after the last destructor, and before the heap is emptied. */
static void hooks(const struct interpreter *interpreter, const struct elf_file *file,
                  struct hooks *hooks)
{
    static const char *const names[] = {
        [PHP_HOOK_BEGIN] = "php_request_startup", [PHP_HOOK_END] = "zend_deactivate"};

    memcpy(hooks->words, &((const struct php *)interpreter)->linked, PHP_HOOK_CONFIG_SIZE);
    for (size_t id = 0; id < COUNT_OF(names) && !interpreter->refusal; id++)
        array_push(&hooks->all, {names[id], code_of_symbol(file, names[id]).offset, .id = id,
                                 .need = HOOK_FOR_STATISTICS});
}

static const char *allocator_refusal(const struct elf_file *file, const struct elf_file *debug)
{
    (void)file, (void)debug;
    return "its allocator has an entry for each size, and empties its heap without a free";
}

static const char *allocator_bypass(const struct interpreter *interpreter)
{
    (void)interpreter;
    return "USE_ZEND_ALLOC=0";
}

static const struct allocator_function allocator_functions[] = {{"_emalloc", .size = 1},
                                                                {"_efree", .freed = 1}};

static const struct allocator allocator = {
    allocator_functions, COUNT_OF(allocator_functions), (const char *const[]){"", NULL},
    .refusal = allocator_refusal, .bypass = allocator_bypass};

static const char *const dispatch[] = {
    "ZEND_*_HANDLER*",
    "zend_*_helper_SPEC*",
    "zend_call_*function*",
    "zend_execute*",
    "dtrace_execute*",
    "execute_internal",
    "zend_generator_resume",
    "zend_fiber_execute",
    "zend_fiber_trampoline",
    "php_execute_script*",
    NULL,
};

const struct runtime_ops php_runtime = {
    .own_heap = "PHP's values; --heap-objects or -e rss shows them",
    .detect = detect,
    .attach = attach,
    .own_files = "?(lib)php*",
    .dispatch = dispatch,
    .read_function = read_function,
    .line = lines_are_positions,
    .context_kind = "request",
    .has_no_list = true,
    .read_statistics = read_statistics,
    .hooks = hooks,
    .allocator = &allocator,
};
