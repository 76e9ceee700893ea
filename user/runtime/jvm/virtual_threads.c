/* Finds how a JVM keeps its virtual threads. Its tables say nothing of them, so this is taken from
 * its classes and its stubs. */
#include "runtime/jvm/jvm.h"

#include "base/text.h"

#define MAX_KNOWN_CLASSES 256

static u64 known_class(struct java java, u64 known_classes, const char *wanted)
{
    for (u64 i = 0; i < MAX_KNOWN_CLASSES; i++) {
        u64 class = memory_word(java.memory, known_classes + sizeof(u64) * i);
        SCOPED struct buffer name = {0};

        if (class && java_read_class_name(java, class, &name) &&
            !strcmp(buffer_text(&name), wanted))
            return class;
    }
    return 0;
}

/* A stub's name differs with the version and the architecture. A null ends the list. */
static struct jvm_routine routine(struct java java, const char *const *names)
{
    for (struct jvm_routine found; *names; names++)
        if (jvm_find_routine(java, *names, 0, &found))
            return found;
    return (struct jvm_routine){0};
}

#define ROUTINE(java, ...) routine(java, (const char *const[]){__VA_ARGS__, NULL})

bool jvm_describe_virtual_threads(struct java java, u64 known_classes,
                                  struct hotspot_virtual_threads *layout)
{
    u64 chunk = known_class(java, known_classes, "jdk.internal.vm.StackChunk");
    u64 continuation = known_class(java, known_classes, "jdk.internal.vm.Continuation");
    u32 bottom = java_field_offset(java, chunk, "bottom");

    u64 thaw_end = ROUTINE(java, "cont thaw return barrier exception",
                           "cont return barrier exception handler", "cont_returnBarrierExc")
                       .end;

    /* The stubs lie in this order. With -XX:-VMContinuations there are none. */
    layout->thaw_start = ROUTINE(java, "cont thaw", "cont_thaw").start;
    layout->return_barrier =
        ROUTINE(java, "cont thaw return barrier", "cont return barrier", "cont_returnBarrier")
            .start;
    layout->thaw_size = thaw_end - MIN(thaw_end, layout->thaw_start);
    layout->continuation_class = continuation;
    layout->class_super = java.jvm->class_super;
    layout->continuation_chunk = java_field_offset(java, continuation, "tail");
    layout->chunk_parent = java_field_offset(java, chunk, "parent");
    layout->chunk_size = java_field_offset(java, chunk, "size");
    layout->chunk_sp = java_field_offset(java, chunk, "sp");
    layout->chunk_frames = memory_u32(java.memory, chunk + java.jvm->class_layout) & -sizeof(u64);
    layout->chunk_end = bottom ?: java_field_offset(java, chunk, "argsize");
    layout->counts_from_end = !bottom;
    layout->stack_top = java.jvm->thread_stack_top;
    layout->stack_size = java.jvm->thread_stack_size;
    layout->own_object = java.jvm->thread_object;
    layout->thread_name = java.jvm->thread_name;
    layout->thread_number =
        java_field_offset(java, known_class(java, known_classes, "java.lang.Thread"), "tid");
    return layout->continuation_chunk && layout->chunk_parent && layout->chunk_size &&
           layout->chunk_sp && layout->chunk_end && layout->thread_number;
}

bool jvm_read_task_name(const struct memory *memory, struct buffer *name)
{
    struct function_facts facts;
    SCOPED struct buffer bytes = {0};

    if (!memory_read(memory, FUNCTION_FACTS_ADDRESS, &facts, sizeof(facts)) ||
        !memory_append(memory, facts.words[HOTSPOT_TASK_TEXT],
                       MIN(facts.words[HOTSPOT_TASK_SIZE], HOTSPOT_MAX_TASK_NAME), &bytes))
        return false;
    text_add_units(name, bytes.data, bytes.size, facts.words[HOTSPOT_TASK_IS_WIDE] ? 2 : 1);
    buffer_add_text(name, facts.words[HOTSPOT_TASK_SIZE] > HOTSPOT_MAX_TASK_NAME ? "…" : "");
    return true;
}
