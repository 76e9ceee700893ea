/* Every parser of files. */
#include "fuzz.h"

#include "binary/cython.h"
#include "binary/debug_file.h"
#include "binary/demangle.h"
#include "binary/derived_rules.h"
#include "binary/go_table.h"
#include "binary/result_sites.h"
#include "binary/source_map.h"
#include "binary/svm/names.h"
#include "binary/svm/rules.h"
#include "binary/usdt.h"
#include "input/input.h"
#include "output/format.h"
#include "probe/spec.h"
#include "runtime/perf_map.h"
#include "target/perf_map.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_FUNCTIONS 8
#define MAX_ENCODED_FRAMES 10000

static struct elf_file *open_nothing(void *context, const char *path)
{
    (void)context, (void)path;
    return NULL;
}

static void read_tracepoints(const struct elf_file *file)
{
    struct usdt_argument argument;
    struct usdts usdts = {0};

    usdts_read(&usdts, file);
    array_for_each (point, &usdts.points)
        for (int number = 0; number < FUNCTION_ARGUMENTS; number++)
            usdt_argument(point->arguments, number, &argument);
    array_free(&usdts.points);
}

static void find_probe_sites(const struct code_view *code)
{
    for (size_t i = 0; i < MIN(code->unwind->functions.count, MAX_FUNCTIONS); i++) {
        struct code_range function = code->unwind->functions.items[i];
        struct result_sites results = {0};
        struct code_sites exits = {0};
        struct code_site entry;

        if (!code_entry_site(code, function, false, argument_registers(2), &entry))
            code_exit_sites(code, function, entry.offset, &exits);
        code_result_sites(code, function.offset, RESULT_AFTER_CALLS, &results);
        array_free(&exits.sites);
        array_free(&results.all);
    }
}

/* The file is its process's memory too. A JVM's tables are read even without its version. */
static void attach_runtimes(const struct elf_file *file, const struct unwind_table *table)
{
    struct buffer pieces = {0};
    struct memory memory = fuzz_memory(file->image, file->size, &pieces);

    for (int id = 0; id < RUNTIME_COUNT; id++) {
        struct interpreter *found = runtimes[id]->detect ? runtimes[id]->detect(file, table) : NULL;
        struct loaded_file loaded = {file, found, 0};

        if (found ? !found->refusal : id == RUNTIME_starlark)
            runtimes[id]->attach(&(struct runtime_instance){.interpreter = found}, &memory,
                                 &(struct loaded_files){loaded, &loaded, 1});
        free(found);
    }
    buffer_free(&pieces);
}

static void fuzz_elf(const u8 *data, size_t size)
{
    struct elf_file *file = elf_file_copy(data, size);
    struct unwind_rules rules = {0};
    struct unwind_table table = {0};
    struct debug_files debug = {0};
    struct symbols symbols = {0};

    if (!file)
        return;
    unwind_table_build(&table, file, NULL, &rules);
    symbols_read(&symbols, file, NULL);
    debug_files_find(&debug, file, "/program", open_nothing, NULL);
    read_tracepoints(file);
    find_probe_sites(&(struct code_view){file, &table, &rules, &symbols});
    attach_runtimes(file, &table);
    symbols_free(&symbols);
    unwind_table_free(&table);
    table_free(&rules.table);
    elf_file_close(file);
}

/* What is read of code that has no tables, or only Go's. */
static void fuzz_code(const u8 *data, size_t size)
{
    struct elf_file *file = elf_file_copy(data, size);
    struct source_place places[MAX_INLINE_DEPTH];
    struct unwind_rules rules = {0};
    struct unwind_table own = {0}, derived = {0};
    struct go_function function;
    struct go_table go;

    if (!file)
        return;
    unwind_table_build(&own, file, NULL, &rules);
    derive_rules(&derived, file, &own, &rules, 0);
    go_table_read(&go, file);
    for (u32 i = 0; i < MIN(go.function_count, MAX_FUNCTIONS); i++)
        for (u32 at = 0; at < 16 && go_table_function(&go, i, &function); at += 4)
            go_table_places(&go, &function, function.address + at, places);
    code_reach(file, size / 2, size / 3);
    rule_after_prologue(file, (struct code_range){size / 2, size});
    unwind_table_free(&derived);
    unwind_table_free(&own);
    table_free(&rules.table);
    elf_file_close(file);
}

static void ignore_rule(void *context, u32 offset, const struct unwind_rule *rule)
{
    (void)context, (void)offset, (void)rule;
}

/* No fuzzer would guess what leads to a Native Image's tables, so the input is each of them. */
static void fuzz_svm(const u8 *data, size_t size)
{
    struct reader all = reader_over(data, size), choices = all;
    u8 shape = reader_byte(&choices), reference_size = shape & 1 ? 4 : 8;
    GElf_Phdr segment = {PT_LOAD, .p_filesz = size, .p_memsz = size};
    struct elf_file file = {.image = (u8 *)data, .size = size, .segments = {&segment, 1, 1}};
    struct svm_names names = {{&file,
                               {{data, size, 0}, 0, reference_size, 2 * reference_size, 8, 16},
                               0,
                               size,
                               all,
                               all,
                               all,
                               .has_result_byte = shape & 2},
                              SVM_FORMAT_22_3 + shape / 4 % 4,
                              reader_byte(&choices),
                              reader_byte(&choices),
                              all,
                              4,
                              shape & 16,
                              24,
                              .texts = {0}};
    struct source_place places[MAX_INLINE_DEPTH];
    bool is_hidden;

    for (u64 address = 0; address < MIN(size, 1024); address += 37)
        svm_names_find(&names, address, places, &is_hidden);
    svm_rules(&file,
              &(struct svm_method){size / 4, size / 2, 8 * reader_byte(&choices), shape & 32, true},
              ignore_rule, NULL);
    svm_names_free(&names);
}

static void fuzz_dwarf(const u8 *data, size_t size)
{
    struct elf_file *file = elf_file_copy(data, size);
    struct source_map *map = file ? source_map_open(file, NULL) : NULL;
    struct source_place places[MAX_INLINE_DEPTH];
    struct elf_span code = map ? elf_file_section(file, ".text") : (struct elf_span){0};

    for (size_t offset = 0; offset < MIN(code.size, 512); offset += 16)
        for (size_t i = 0, count = source_map_find(map, code.address + offset, places); i < count;
             i++)
            free(demangle(places[i].function ?: ""));
    source_map_close(map);
    elf_file_close(file);
}

static void fuzz_probe_file(const u8 *data, size_t size)
{
    int fd = memfd_create("probes", MFD_CLOEXEC);
    struct probe_spec spec = {0};
    char path[32];

    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    if (write(fd, data, size) == (ssize_t)size)
        spec_read_file(&spec, path);
    spec_free(&spec);
    close(fd);
}

/* What is accepted must also be writable in every format. */
static void use_input(struct input input)
{
    format_encode_fn *const encoders[] = {pprof_encode, folded_encode, html_encode, svg_encode,
                                          speedscope_encode};

    for (size_t i = 0;
         input.profile && input.frame_count < MAX_ENCODED_FRAMES && i < COUNT_OF(encoders); i++) {
        struct buffer out = {0};

        encoders[i](input.profile, &(struct grouping){0}, &out);
        buffer_free(&out);
    }
    input_free(&input);
}

static void fuzz_pprof(const u8 *data, size_t size)
{
    use_input(input_parse_pprof(data, size));
}

static void fuzz_folded(const u8 *data, size_t size)
{
    use_input(input_parse(data, size));
}

static void fuzz_perf_map(const u8 *data, size_t size)
{
    struct perf_map map = {0};

    perf_map_parse(&map, (const char *)data, size);
    for (u32 id = 0; id < table_count(&map.names); id++) {
        struct script_function function = {0};

        perf_map_describe(table_key(&map.names, id, NULL), &function);
        script_function_free(&function);
    }
    for (u64 length = 0; length < size; length += 16) {
        perf_map_find(&map, data[length], length);
        perf_map_find_sole(&map, data[length], length / 2);
    }
    perf_map_free(&map);
}

static void fuzz_cython(const u8 *data, size_t size)
{
    SCOPED char *symbol = alloc_printf("%.*s", (int)size, (const char *)data);

    free(cython_name(symbol, "core.so"));
}

/* Each runtime's table of lines, and the bytecode that names a callee. */
static void fuzz_lines(const u8 *data, size_t size)
{
    struct reader input = reader_over(data, size);
    u32 position = reader_unsigned(&input, 2);
    struct buffer name = {0};

    for (int runtime = 0; !input.failed && runtime < RUNTIME_COUNT; runtime++) {
        runtimes[runtime]->line(input.next, reader_left(&input), 1, position);
        if (runtimes[runtime]->name_call)
            runtimes[runtime]->name_call(&(struct script_call){input, input, 0, position}, &name);
    }
    buffer_free(&name);
}

const struct fuzzer parser_fuzzers[] = {
    {"elf", fuzz_elf},
    {"code", fuzz_code},
    {"dwarf", fuzz_dwarf},
    {"probe_file", fuzz_probe_file},
    {"pprof", fuzz_pprof},
    {"folded", fuzz_folded},
    {"perf_map", fuzz_perf_map},
    {"cython", fuzz_cython},
    {"lines", fuzz_lines},
    {"svm", fuzz_svm},
    {0},
};
