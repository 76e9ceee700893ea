/* Ruby as a runtime: attaching to a process, its threads, and its ractors as contexts. */
#include "runtime/ruby/ruby.h"

#include "runtime/lines.h"

#define MAX_RACTOR_SIZE 2048
#define MAX_LISTED 65536

/* A ractor's size changes between patch releases, so its lists are found from their members. */
static bool find_lists(struct ruby_config *config, const struct memory *memory, u64 ractor,
                       u64 thread)
{
    u64 link = memory_word(memory, config->vm + RUBY_VM_RACTORS), head = thread;

    for (int i = 0; i < MAX_LISTED && link && link - ractor >= MAX_RACTOR_SIZE; i++)
        link = memory_word(memory, link);
    for (int i = 0; i < MAX_LISTED && head && (head == thread || head - ractor >= link - ractor);
         i++)
        head = memory_word(memory, head + RUBY_LINK_PREVIOUS);
    config->layout.ractor_link = link - ractor;
    config->layout.ractor_threads = head - ractor;
    return link - ractor < MAX_RACTOR_SIZE && head - ractor < link - ractor &&
           memory_word(memory, link - RUBY_MAIN_BEFORE_LINK) == thread;
}

static enum attach_result attach(struct runtime_instance *instance, const struct memory *memory,
                                 const struct loaded_files *files)
{
    const struct ruby *ruby = (const struct ruby *)instance->interpreter;
    const struct loaded_file *file = &files->interpreters[0];
    struct elf_span code = elf_file_section(file->elf, ".text");
    struct ruby_config config = {
        ruby->layout,
        memory_word(memory, loaded_variable(files, "ruby_current_vm_ptr", ruby->vm_variable)),
        file->bias + code.address, code.size};
    u64 ractor = memory_word(memory, config.vm + RUBY_VM_MAIN_RACTOR),
        thread = memory_word(memory, config.vm + RUBY_VM_MAIN_THREAD);
    u64 fiber = memory_word(memory, thread + config.layout.thread_fiber);

    /* The VM names its main thread at the end of its own start. */
    if (!ractor || !thread)
        return ATTACH_NOT_READY;
    if (memory_word(memory, thread + RUBY_THREAD_VM) != config.vm ||
        memory_word(memory, fiber + RUBY_FIBER_THREAD) != thread ||
        !find_lists(&config, memory, ractor, thread))
        return ATTACH_MISMATCH;
    instance->notes[RUBY_NOTE_SYMBOLS] = file->bias + ruby->symbols_variable;
    memcpy(instance->config.words, &config, sizeof(config));
    return ATTACH_DONE;
}

struct members {
    ARRAY(u64) all;
};

static void add_members(const struct memory *memory, u64 head, u64 link_offset,
                        struct members *members)
{
    for (u64 link = memory_word(memory, head);
         link && link != head && members->all.count < MAX_LISTED; link = memory_word(memory, link))
        array_push(&members->all, link - link_offset);
}

static struct members list_ractors(const struct ruby_heap *heap)
{
    struct members ractors = {0};

    add_members(heap->memory, heap->config->vm + RUBY_VM_RACTORS, heap->config->layout.ractor_link,
                &ractors);
    return ractors;
}

static void name_ractor(const struct ruby_heap *heap, u32 id, struct buffer *name)
{
    SCOPED struct members ractors = list_ractors(heap);

    array_for_each (ractor, &ractors.all)
        if (memory_u32(heap->memory, *ractor + RUBY_RACTOR_ID) == id)
            ruby_read_text(heap,
                           memory_word(heap->memory, *ractor + heap->config->layout.ractor_link -
                                                         RUBY_NAME_BEFORE_LINK),
                           name);
    if (!name->size && id == RUBY_MAIN_RACTOR_ID)
        buffer_add_text(name, "main");
    else if (!name->size)
        buffer_printf(name, "ractor %u", id);
}

static bool read_function(const struct runtime_instance *instance, const struct memory *memory,
                          u64 address, struct script_function *function)
{
    struct ruby_heap heap = ruby_heap_of(instance, memory);

    if (address & RUBY_LABEL_RACTOR)
        name_ractor(&heap, address, &function->name);
    else if (address == RUBY_LABEL_MARK || address == RUBY_LABEL_SWEEP)
        buffer_add_text(&function->name, address == RUBY_LABEL_MARK ? "gc_mark" : "gc_sweep");
    return function->name.size || ruby_read_code(&heap, address, function);
}

static bool read_thread_name(struct runtime_instance *instance, const struct memory *memory,
                             u64 thread_pointer, bool is_main_thread, struct buffer *name)
{
    struct ruby_heap heap = ruby_heap_of(instance, memory);
    const struct ruby_layout *layout = &heap.config->layout;
    SCOPED struct members ractors = list_ractors(&heap), threads = {0};

    array_for_each (ractor, &ractors.all)
        add_members(memory, *ractor + layout->ractor_threads, 0, &threads);
    array_for_each (thread, &threads.all) {
        u64 native =
            layout->version == 31 ? *thread : memory_word(memory, *thread + RUBY_THREAD_NATIVE);

        if (memory_word(memory, native + layout->native_id) == thread_pointer &&
            ruby_read_text(&heap, memory_word(memory, *thread + layout->thread_name), name))
            break;
    }
    if (!name->size && is_main_thread)
        buffer_add_text(name, "main");
    return name->size;
}

static void read_statistics(struct runtime_instance *instance, const struct memory *memory,
                            const struct reading_sink *sink)
{
    struct ruby_heap heap = ruby_heap_of(instance, memory);
    SCOPED struct members ractors = list_ractors(&heap);

    array_for_each (ractor, &ractors.all) {
        u32 id = memory_u32(memory, *ractor + RUBY_RACTOR_ID);

        sink->take(sink->context,
                   &(struct reading){.id = *ractor, .serial = id, .label = RUBY_LABEL_RACTOR | id},
                   memory);
    }
}

static const char *const dispatch[] = {
    "vm_*",
    "rb_vm_*",
    "rb_call0",
    "rb_funcall*",
    "rb_yield*",
    "invoke_*block*",
    "invoke_bmethod",
    "call_cfunc_*",
    "ractor_safe_call_cfunc_*",
    "jit_exec*",
    "rb_proc_call*",
    "rb_iseq_eval*",
    "rb_ec_exec_node",
    "ruby_run_node",
    "ruby_exec_node",
    "rb_ensure",
    "rb_protect",
    "rb_*rescue*",
    "thread_do_start*",
    "thread_start_func_*",
    "call_thread_start_func_2",
    "nt_start_func",
    "fiber_entry",
    "rb_fiber_start",
    NULL,
};

const struct runtime_ops ruby_runtime = {
    .compiled_code_lags = true,
    .compiled_tier = TIER_OPTIMIZED,
    .own_heap = "Ruby's objects, but for their larger buffers; -e rss shows their memory",
    .detect = ruby_detect,
    .attach = attach,
    .own_files = "?(lib)ruby*",
    .dispatch = dispatch,
    .read_function = read_function,
    .line = lines_find,
    .read_thread_name = read_thread_name,
    .context_kind = "ractor",
    .phases = (const char *const[]){"gc_mark", "gc_sweep", NULL},
    .read_statistics = read_statistics,
};
