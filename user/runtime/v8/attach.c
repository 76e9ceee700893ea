/* Finds, in the live process, the offsets that differ between builds of one version. Each is known
 * by a shape that nothing near it has, so what is found has also been checked. */
#include "runtime/v8/node.h"

#include "arch.h"
#include "base/clock.h"

#define ISOLATE_WORDS 10240
#define HEAP_WORDS 512
#define PLATFORM_WORDS 16
#define DATA_WORDS 24
#define LIST_HEAD 64 /* in Node's platform, after a mutex */
#define SPACE_HEAP 8
#define SPACE_ID 16
#define COMPARED_CODE 256
#define MIN_BUILTINS 1000
#define MIN_CODE_RANGE (1 << 20)
#define CODE_RANGE_USED_SIZE 16

struct search {
    const struct node *node;
    const struct memory *memory;
    struct v8_config *config;
    struct node_process *process;
    u64 words[ISOLATE_WORDS]; /* of the main isolate */
};

_Static_assert(sizeof(struct node_process) <= sizeof(((struct runtime_instance *)0)->notes),
               "too large");

/* The offset of the loop in an entry's data, which has it just after the isolate. 0 if it has not.
 */
static u32 loop_offset(const struct memory *memory, u64 entry)
{
    u64 isolate = memory_word(memory, entry + NODE_ENTRY_ISOLATE), words[DATA_WORDS];

    if (!isolate || memory_word(memory, isolate + 8) != isolate ||
        !memory_read(memory, memory_word(memory, entry + NODE_ENTRY_DATA), words, sizeof(words)))
        return 0;
    for (u32 i = 0; i + 1 < DATA_WORDS; i++)
        if (words[i] == isolate)
            return 8 * (i + 1);
    return 0;
}

/* The main isolate's loop is libuv's default one, which lies in a file's data. The word before a
 * worker's leads back to its isolate. */
static bool is_workers(const struct memory *memory, u64 isolate, u64 loop)
{
    u64 words[NODE_WORKER_WORDS];

    if (!memory_read(memory, memory_word(memory, loop - 8), words, sizeof(words)))
        return false;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (words[i] == isolate)
            return true;
    return false;
}

static bool find_main_isolate(struct search *search, u64 platform)
{
    const struct memory *memory = search->memory;
    struct v8_config *config = search->config;

    for (u64 i = 0; i < 2ULL * PLATFORM_WORDS && !config->data_loop; i++) {
        config->mutex_excess = i % 2 * 8;
        config->isolates =
            memory_word(memory, platform + i / 2 * 8) + LIST_HEAD + config->mutex_excess;
        config->data_loop = loop_offset(memory, memory_word(memory, config->isolates));
    }

    u64 entry = config->data_loop ? memory_word(memory, config->isolates) : 0;
    int candidates = 0;

    for (int i = 0; entry && i < V8_MAX_ISOLATES; i++, entry = memory_word(memory, entry)) {
        u64 isolate = memory_word(memory, entry + NODE_ENTRY_ISOLATE);
        u64 data = memory_word(memory, entry + NODE_ENTRY_DATA);

        if (!is_workers(memory, isolate, memory_word(memory, data + config->data_loop)))
            config->main_isolate = isolate, candidates++;
    }
    /* A worker that starts or ends is not linked to its isolate. */
    return candidates == 1;
}

static bool has_spaces(const struct search *search, u64 heap)
{
    const struct v8_layout *layout = search->node->layout;

    for (u64 id = 0; layout->spaces[id]; id++) {
        u64 space = memory_word(search->memory, heap + layout->heap_spaces + 8 * id);
        /* Flags can leave out the young generation. */
        bool is_needed = layout->spaces[id] == SPACE_PAGED || layout->spaces[id] == SPACE_CODE;

        if (is_needed && (memory_word(search->memory, space + SPACE_HEAP) != heap ||
                          memory_u32(search->memory, space + SPACE_ID) != id))
            return false;
    }
    return true;
}

/* The thread's state and the heap are both parts of the isolate that point back to it. */
static bool find_parts(struct search *search)
{
    const struct v8_layout *layout = search->node->layout;
    struct v8_config *config = search->config;

    for (u32 i = 0, rank = 0; i < ISOLATE_WORDS - HEAP_WORDS; i++) {
        if (search->words[i] != config->main_isolate)
            continue;

        u32 heap = 8 * i - layout->heap_isolate;

        if (rank++ == layout->thread_top_rank)
            config->isolate_state = 8 * i + layout->top_state;
        if (config->isolate_state && has_spaces(search, config->main_isolate + heap)) {
            search->process->isolate_heap = heap;
            config->isolate_heap_state = heap + layout->heap_state;
            config->isolate_compactions = heap + layout->heap_compactions;
            return true;
        }
    }
    return false;
}

static bool find_code_range(struct search *search)
{
    u32 first = search->process->isolate_heap / 8;

    for (u32 i = first; i < first + HEAP_WORDS; i++) {
        u64 range[V8_CODE_RANGE_START / 8 + 2];
        const u64 *reserved = &range[V8_CODE_RANGE_START / 8];

        if (search->words[i] % 8 || !search->words[i] ||
            !memory_read(search->memory, search->words[i], range, sizeof(range)))
            continue;
        /* It has the part that is in use, and then all that is reserved. */
        if (reserved[1] >= MIN_CODE_RANGE && reserved[1] <= UINT32_MAX &&
            (reserved[0] | reserved[1]) % SMALLEST_PAGE_SIZE == 0 && reserved[0] &&
            range[1] - reserved[0] < reserved[1] &&
            reserved[1] - range[CODE_RANGE_USED_SIZE / 8] < MIN_CODE_RANGE) {
            search->config->isolate_code_range = 8 * i;
            return true;
        }
    }
    return false;
}

/* The isolate has the address and the size of their code, which may be a copy of the file's. */
static bool find_builtins(struct search *search, const struct loaded_files *files)
{
    struct code_range range = search->node->interpreter.generated;
    const u8 *in_file = files->interpreters[0].elf->image + range.offset;
    struct v8_config *config = search->config;

    for (u32 i = 0; i + 1 < ISOLATE_WORDS && !config->builtins; i++) {
        u32 size = search->words[i + 1];
        u8 code[COMPARED_CODE];

        if (size > range.size || size < range.size / 2 ||
            !memory_read(search->memory, search->words[i], code, sizeof(code)))
            continue;

        const u8 *found = memmem(in_file, range.size - size + sizeof(code), code, sizeof(code));

        if (found) {
            config->builtins = loaded_code(files, range.offset + (found - in_file));
            config->builtins_size = size;
            config->isolate_builtins = 8 * i;
        }
    }

    u64 start = search->words[config->isolate_builtins / 8];

    for (u32 i = 0, run = 0; config->builtins && i < ISOLATE_WORDS; i++) {
        if (search->words[i] - start < config->builtins_size) {
            run++;
            continue;
        }
        if (run >= MIN_BUILTINS) {
            search->process->isolate_entries = 8 * (i - run);
            search->process->builtin_count = run;
            return true;
        }
        run = 0;
    }
    return false;
}

/* Page by page, as the isolate is smaller than what is searched. */
static void read_isolate(struct search *search)
{
    const u64 isolate = search->config->main_isolate;

    for (u64 done = 0, size; done < sizeof(search->words); done += size) {
        size = MIN(SMALLEST_PAGE_SIZE - (isolate + done) % SMALLEST_PAGE_SIZE,
                   sizeof(search->words) - done);
        memory_read(search->memory, isolate + done, (u8 *)search->words + done, size);
    }
}

static bool has_sound_counts(const struct search *search)
{
    const struct v8_config *config = search->config;
    u64 counts = search->words[config->isolate_compactions / 8];

    return (u32)counts <= counts >> 32 && (u32)search->words[config->isolate_heap_state / 8] < 8 &&
           (u8)search->words[config->isolate_state / 8] < 16;
}

enum attach_result node_attach(struct runtime_instance *instance, const struct memory *memory,
                               const struct loaded_files *files)
{
    const struct node *node = (const struct node *)instance->interpreter;
    const struct v8_constants *constants = &node->constants;
    const u64 bias = files->interpreters[0].bias;
    SCOPED struct search *search = alloc_zeroed(sizeof(*search));

    search->node = node;
    search->memory = memory;
    search->config = (struct v8_config *)instance->config.words;
    search->process = (struct node_process *)instance->notes;
    *search->process =
        (struct node_process){.builtin_names = bias + node->builtin_names, .attach_time = now_ns()};
    *search->config = (struct v8_config){
        .function_shared = constants->function_shared,
        .shared_script = constants->shared_script,
        .shared_number = constants->shared_flags + 4,
        .bytecode_start = constants->bytecode_start,
        .code_header = constants->code_header,
        .regexp_source = constants->regexp_source,
        .script_type = constants->script_type,
        .bytecode_type = constants->bytecode_type,
        .code_header_type = constants->code_header_type,
        .regexp_type = constants->regexp_type,
        .debug_type = constants->debug_type,
    };
    if (!find_main_isolate(search, bias + node->platform))
        return ATTACH_NOT_READY;
    read_isolate(search);
    /* The table of builtins is filled in after the heap is set up. */
    if (!find_builtins(search, files))
        return ATTACH_NOT_READY;
    return find_parts(search) && find_code_range(search) && has_sound_counts(search)
               ? ATTACH_DONE
               : ATTACH_MISMATCH;
}
