/* BPF's walkers, as built for the tracer, where no verifier guards them. The input is the target's
 * memory, repeated all through the address space. Its end has the registers and the config. */
#include "fuzz.h"

#include "base/clock.h"
#include "base/reader.h"
#include "runtime/cpython/cpython.h"
#include "runtime/lua/lua.h"
#include "walk/host.h"

#define UNREADABLE_BIT (1ULL << 40)
#define GENERATED_CODE_BIT 8

struct choices {
    struct stopped_thread thread;
    u64 version;
    u64 patience;
    struct runtime_config config;
};

struct input {
    const u8 *data;
    size_t size;
    enum runtime_id runtime; /* RUNTIME_COUNT for none */
    struct choices choices;
    struct unwind_rule rule;
};

static bool read_input(void *context, u64 address, void *to, size_t size)
{
    const struct input *input = context;

    for (size_t done = 0, part; done < size; done += part) {
        size_t at = (address + done) % input->size;

        part = MIN(size - done, input->size - at);
        memcpy((u8 *)to + done, input->data + at, part);
    }
    return !(address & UNREADABLE_BIT);
}

static bool find_any_code(void *context, u64 address, struct code_mapping *found)
{
    *found = (struct code_mapping){
        {address, address + 1, address, !(address & GENERATED_CODE_BIT), .flags = AREA_EXECUTE},
        {.runtimes = 1U << ((struct input *)context)->runtime},
        true};
    return !(address & UNREADABLE_BIT);
}

static const struct unwind_rule *find_any_rule(void *context, u64 file_key, u32 offset)
{
    struct input *input = context;

    read_input(input, file_key + offset, &input->rule, sizeof(input->rule));
    /* The other fuzzers need a plain stack, to get to their own work. */
    if (input->runtime != RUNTIME_COUNT)
        input->rule = (struct unwind_rule){offset % 7 ? RULE_REGISTER : RULE_ROOT, 0, REGISTER_SP,
                                           (s32)(8 + offset % 64 * 8), .return_offset = -8};
    return &input->rule;
}

static const struct runtime_config *find_config(void *context, enum runtime_id runtime)
{
    const struct input *input = context;

    return runtime == input->runtime ? &input->choices.config : NULL;
}

/* The tracer relies on its pieces filling the record exactly. */
static void check_function(void *context, const void *record, size_t size)
{
    struct reader rest = reader_over(record, size);

    (void)context;
    reader_take(&rest, sizeof(struct function_record));
    while (!rest.failed && reader_left(&rest)) {
        reader_unsigned(&rest, 8);
        reader_take(&rest, (reader_unsigned(&rest, 8) + 7) & -8ULL);
    }
    if (rest.failed)
        abort();
}

static bool read_probe_table(void *context, enum probe_table table, const void *key, void *value)
{
    const size_t sizes[] = {sizeof(struct probe_thread), sizeof(struct shadow_stack),
                            sizeof(struct shadow_chunk)};

    return read_input(context, *(const u64 *)key % 64 * 8, value, sizes[table]);
}

/* A config of any bytes is safe in BPF, so it must be here. Real offsets lead further, though. */
static void choose_layout(struct input *input)
{
    struct choices *choices = &input->choices;
    struct cpython python = {0};

    if (choices->version % 16 == 15)
        return;
    if (input->runtime == RUNTIME_cpython &&
        cpython_layout_for(&python.layout, 8 + (int)(choices->version / 8 % 8),
                           choices->version & 1))
        ((struct cpython_config *)choices->config.words)->offsets = python.layout.walker;
    if (input->runtime == RUNTIME_lua)
        lua_layout_for(&((struct lua_config *)choices->config.words)->layout,
                       (int[]){1, 3, 4, 5}[choices->version / 8 % 4], -1);
}

static void fuzz_walk(enum runtime_id runtime, const u8 *data, size_t size)
{
    struct input input = {data, size & -8UL, .runtime = runtime};
    struct walk_world world = {
        &input,          {.features = {.script_frames = true, .has_probes = true, .wall = true}},
        read_input,      find_any_code,
        find_any_rule,   find_config,
        check_function,  {.is_enabled = true},
        read_probe_table};
    struct stopped_thread *thread = &input.choices.thread;

    if (input.size < sizeof(input.choices))
        return;
    memcpy(&input.choices, data + input.size - sizeof(input.choices), sizeof(input.choices));
    choose_layout(&input);
    thread->key.pid = thread->key.tid;
    thread->status = WALK_CONTINUE;
    /* Most inputs have a cycle, and few need to follow it to the limits. */
    world.settings.max_walk_ns = input.choices.patience % 256 == 11 ? NS_PER_SECOND : NS_PER_MS / 4;

    struct host_walker *walker = host_walker_new(&world);

    /* The second has the first one's hints and notes. */
    for (int walk = 0; walk < 2; walk++) {
        const struct sample_record *sample = host_walk(walker, thread, &size);

        if (sample->native_count > MAX_NATIVE_FRAMES || sample->script_count > MAX_SCRIPT_FRAMES ||
            sample->native_status >= WALK_STATUS_COUNT ||
            sample->script_status >= WALK_STATUS_COUNT ||
            size != sizeof(*sample) +
                        (sample->native_count + sample->script_count) * sizeof(struct frame))
            abort();
    }
    host_walker_free(walker);
}

static void fuzz_native(const u8 *data, size_t size)
{
    fuzz_walk(RUNTIME_COUNT, data, size);
}

#define DEFINE_FUZZER(name)                                                                        \
    static void fuzz_##name(const u8 *data, size_t size)                                           \
    {                                                                                              \
        fuzz_walk(RUNTIME_##name, data, size);                                                     \
    }
FOR_EACH_WALKED_RUNTIME(DEFINE_FUZZER)

#define LIST_FUZZER(name) {"walk_" #name, fuzz_##name},
const struct fuzzer walker_fuzzers[] = {LIST_FUZZER(native)
                                            FOR_EACH_WALKED_RUNTIME(LIST_FUZZER){0}};
