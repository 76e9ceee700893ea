/* A thread's name is threading._active[ident]._name. */
#include "runtime/cpython/cpython.h"
#include "runtime/cpython/objects.h"

/* Searching sys.modules takes a read for each module, so the outcome is kept. */
enum note {
    NOTE_ACTIVE_THREADS,
    NOTE_MODULES_SEARCHED,
};

static u64 find_active_threads(struct runtime_instance *instance, const struct cpython_heap *heap)
{
    u64 *notes = instance->notes;

    if (notes[NOTE_ACTIVE_THREADS])
        return notes[NOTE_ACTIVE_THREADS];

    u64 interpreter = cpython_main_interpreter(instance, heap->memory);
    u64 modules = memory_word(heap->memory, interpreter + heap->layout->interpreter_modules);
    u64 count = cpython_dict_length(heap, modules);

    if (count == notes[NOTE_MODULES_SEARCHED])
        return 0;

    u64 threading = cpython_dict_get_text(heap, modules, "threading");

    notes[NOTE_MODULES_SEARCHED] = threading ? 0 : count;
    notes[NOTE_ACTIVE_THREADS] = cpython_attribute(heap, threading, "_active");
    return notes[NOTE_ACTIVE_THREADS];
}

bool cpython_read_thread_name(struct runtime_instance *instance, const struct memory *memory,
                              u64 thread_pointer, bool is_main_thread, struct buffer *name)
{
    struct cpython_heap heap = {.layout = &cpython_of(instance)->layout, .memory = memory};
    u64 active = find_active_threads(instance, &heap);
    u64 thread = active ? cpython_dict_get_integer(&heap, active, thread_pointer) : 0;
    u64 text = cpython_attribute(&heap, thread, "_name");

    if (text)
        return cpython_read_text(&heap, text, name);
    /* What threading would call it, were it imported. */
    if (is_main_thread && !active)
        buffer_add_text(name, "MainThread");
    return name->size;
}
