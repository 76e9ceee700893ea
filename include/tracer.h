/* tracer.h: lets the tracer see an interpreter's own frames. MIT licence.
 *
 * Include it and call it; there is nothing to link or to switch on. It writes only this program's
 * memory, which the tracer finds by an ELF note and reads at each tick. So it never traps, it
 * survives `strip`, and a tracer that attaches late sees the whole stack.
 *
 *     tracer_push(function->name, function->file, function->first_line);
 *     ...
 *     tracer_set_line(node->line);
 *     ...
 *     tracer_pop();
 *
 * Strings are not copied: a frame's must live until it is popped, a context's until it is closed,
 * and a phase's while it is set. The calls are not for signal handlers. If memory runs out they do
 * less, and never fail.
 *
 * For C99 and C++11 or later, with GCC or Clang, on 64-bit Linux. */
#ifndef TRACER_H
#define TRACER_H

#include <pthread.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The layout that the tracer reads. A change to it is a new version, with new symbol names; the
 * tracer goes on reading the old ones. Use the functions below, not these fields. */

#define TRACER_LAYOUT_VERSION 1
#define TRACER_THREAD_BUCKETS 256
#define TRACER_MAX_COUNTERS 32
#define TRACER_COUNTER_NAME_SIZE 56

struct tracer_frame {
    const char *name;
    const char *file;
    uint32_t first_line;
    uint32_t line;
    uintptr_t stack_pointer; /* places it among the native frames */
};

/* What a runtime schedules or isolates: an instance, a coroutine, an actor, a request. */
typedef struct tracer_context {
    struct tracer_frame *frames;
    uint32_t depth; /* above the capacity only if memory ran out */
    uint32_t capacity;
    const char *name;
    uint64_t heap_bytes;     /* plus one; 0 until it is reported */
    uintptr_t stack_pointer; /* where it was last entered */
} tracer_context;

struct tracer_thread {
    struct tracer_thread *next;
    uintptr_t id;                /* pthread_self() */
    struct tracer_thread **slot; /* points back at this for as long as the thread lives */
    tracer_context *context;
    const char *phase;
    tracer_context own; /* for the time outside every context */
};

struct tracer_counter {
    uint64_t value;
    char name[TRACER_COUNTER_NAME_SIZE];
};

struct tracer_root {
    struct tracer_thread *threads[TRACER_THREAD_BUCKETS];
    uint32_t counter_count;
    uint32_t counter_lock;
    struct tracer_counter counters[TRACER_MAX_COUNTERS];
};

#define TRACER_BUCKET(id) ((((uint64_t)(id)) * 0x9e3779b97f4a7c15ULL) >> 56)

#ifndef TRACER_LAYOUT_ONLY

/* Internals. The variables are weak, so a program and its libraries share one of each. */

#define TRACER_SHARED_ __attribute__((weak, used, visibility("default")))
#define TRACER_INLINE_ static inline __attribute__((always_inline, unused))
#define TRACER_RARE_ static __attribute__((noinline, cold, unused))

/* A tick interrupts the thread that it reads, so only the compiler's order matters. */
#define TRACER_ORDER_() __atomic_signal_fence(__ATOMIC_SEQ_CST)

extern struct tracer_root tracer_root_v1;
extern __thread struct tracer_thread *tracer_thread_v1;
TRACER_SHARED_ struct tracer_root tracer_root_v1;               /* NOLINT: one in each file */
TRACER_SHARED_ __thread struct tracer_thread *tracer_thread_v1; /* NOLINT */

/* The note's type is the layout's version. It holds the distance to a pointer to the root. */
__asm__(".pushsection .data.rel.ro, \"aw\"\n"
        ".balign 8\n"
        "991: .quad tracer_root_v1\n"
        ".popsection\n"
        ".pushsection .note.tracer, \"a\", %note\n"
        ".balign 4\n"
        ".long 7, 4, 1\n"
        ".asciz \"tracer\"\n"
        ".balign 4\n"
        ".long 991b - .\n"
        ".popsection");

/* A record is never freed, because a destructor could outlive a library that holds it. The next
 * thread with the same id takes it over. */
TRACER_RARE_ struct tracer_thread *tracer_start_thread_(void)
{
    uintptr_t id = (uintptr_t)pthread_self();
    struct tracer_thread **bucket = &tracer_root_v1.threads[TRACER_BUCKET(id)];
    struct tracer_thread *thread = __atomic_load_n(bucket, __ATOMIC_ACQUIRE);

    while (thread && thread->id != id)
        thread = thread->next;
    if (!thread) {
        thread = (struct tracer_thread *)calloc(1, sizeof(*thread));
        if (!thread)
            return thread;
        thread->id = id;
        thread->next = __atomic_load_n(bucket, __ATOMIC_RELAXED);
        while (!__atomic_compare_exchange_n(bucket, &thread->next, thread, 1, __ATOMIC_RELEASE,
                                            __ATOMIC_RELAXED))
            ;
    }
    thread->own.depth = 0;
    thread->own.heap_bytes = 0;
    thread->phase = NULL;
    thread->context = &thread->own;
    thread->slot = &tracer_thread_v1;
    TRACER_ORDER_();
    return tracer_thread_v1 = thread;
}

TRACER_INLINE_ struct tracer_thread *tracer_this_thread_(void)
{
    struct tracer_thread *thread = tracer_thread_v1;

    return __builtin_expect(thread != NULL, 1) ? thread : tracer_start_thread_();
}

TRACER_INLINE_ uintptr_t tracer_stack_pointer_(void)
{
#ifdef __x86_64__
    uintptr_t stack_pointer;

    __asm__ volatile("mov {%%rsp, %0|%0, rsp}" : "=r"(stack_pointer));
    return stack_pointer;
#else
    return (uintptr_t)__builtin_frame_address(0);
#endif
}

TRACER_RARE_ int tracer_grow_(tracer_context *context)
{
    uint32_t capacity = context->capacity ? 2 * context->capacity : 16;
    struct tracer_frame *old = context->frames, *frames;

    if (context->depth > context->capacity || capacity < context->capacity)
        return 0;
    frames = (struct tracer_frame *)malloc(capacity * sizeof(*frames));
    if (!frames)
        return 0;
    if (old)
        memcpy(frames, old, context->capacity * sizeof(*frames));
    TRACER_ORDER_();
    context->frames = frames;
    context->capacity = capacity;
    TRACER_ORDER_();
    free(old);
    return 1;
}

/* Frames. They belong to the context that the thread is in, and move with it. */

/* `file` may be null, and `first_line` 0. */
TRACER_INLINE_ void tracer_push(const char *name, const char *file, uint32_t first_line)
{
    struct tracer_thread *thread = tracer_this_thread_();
    tracer_context *context;
    uint32_t depth;

    if (!thread)
        return;
    context = thread->context;
    depth = context->depth;
    if (__builtin_expect(depth < context->capacity, 1) || tracer_grow_(context)) {
        struct tracer_frame *frame = &context->frames[depth];

        frame->name = name;
        frame->file = file;
        frame->first_line = frame->line = first_line;
        frame->stack_pointer = tracer_stack_pointer_();
    }
    TRACER_ORDER_();
    context->depth = depth + 1;
    TRACER_ORDER_();
}

TRACER_INLINE_ void tracer_pop(void)
{
    struct tracer_thread *thread = tracer_thread_v1;

    TRACER_ORDER_();
    if (thread && thread->context->depth)
        thread->context->depth--;
    TRACER_ORDER_();
}

/* The line that the innermost frame is at. */
TRACER_INLINE_ void tracer_set_line(uint32_t line)
{
    struct tracer_thread *thread = tracer_thread_v1;

    if (thread && thread->context->depth - 1 < thread->context->capacity)
        thread->context->frames[thread->context->depth - 1].line = line;
    TRACER_ORDER_();
}

/* For longjmp and exceptions: note the depth before, and unwind to it where they land. */
TRACER_INLINE_ uint32_t tracer_depth(void)
{
    return tracer_thread_v1 ? tracer_thread_v1->context->depth : 0;
}

TRACER_INLINE_ void tracer_unwind(uint32_t depth)
{
    if (depth < tracer_depth())
        tracer_thread_v1->context->depth = depth;
    TRACER_ORDER_();
}

/* Contexts. They nest, and one may be left on one thread and entered on another. */

/* Without a name, it is labelled with its address. Null, if memory ran out, is safe to use. */
TRACER_INLINE_ tracer_context *tracer_context_create(const char *name)
{
    tracer_context *context = (tracer_context *)calloc(1, sizeof(*context));

    if (context)
        context->name = name;
    return context;
}

/* Returns the context that the thread was in, for tracer_context_leave(). */
TRACER_INLINE_ tracer_context *tracer_context_enter(tracer_context *context)
{
    struct tracer_thread *thread = tracer_this_thread_();
    tracer_context *outer = thread ? thread->context : NULL;

    if (thread && context) {
        context->stack_pointer = tracer_stack_pointer_();
        TRACER_ORDER_();
        thread->context = context;
    }
    TRACER_ORDER_();
    return outer;
}

TRACER_INLINE_ void tracer_context_leave(tracer_context *outer)
{
    TRACER_ORDER_();
    if (outer && tracer_thread_v1)
        tracer_thread_v1->context = outer;
    TRACER_ORDER_();
}

/* Frees it. No thread may be in it. */
TRACER_INLINE_ void tracer_context_close(tracer_context *context)
{
    if (context)
        free(context->frames);
    free(context);
}

/* The size of the heap of the context that the thread is in. */
TRACER_INLINE_ void tracer_set_heap(uint64_t bytes)
{
    struct tracer_thread *thread = tracer_this_thread_();

    if (thread)
        thread->context->heap_bytes = bytes + 1;
    TRACER_ORDER_();
}

/* Labels the thread's ticks, such as "gc"; null for none. Returns the phase before. */
TRACER_INLINE_ const char *tracer_set_phase(const char *phase)
{
    struct tracer_thread *thread = tracer_this_thread_();
    const char *before = thread ? thread->phase : NULL;

    TRACER_ORDER_();
    if (thread)
        thread->phase = phase;
    TRACER_ORDER_();
    return before;
}

/* Counters. Look one up by name once, and add to it from any thread. */

TRACER_RARE_ struct tracer_counter *tracer_counter_named(const char *name)
{
    struct tracer_root *root = &tracer_root_v1;
    uint32_t index = 0;

    while (__atomic_exchange_n(&root->counter_lock, 1U, __ATOMIC_ACQUIRE))
        ;
    while (index < root->counter_count &&
           strncmp(root->counters[index].name, name, TRACER_COUNTER_NAME_SIZE - 1) != 0)
        index++;
    if (index == root->counter_count && index < TRACER_MAX_COUNTERS) {
        /* The last one is the sum of all that found no room. */
        const char *text = index + 1 < TRACER_MAX_COUNTERS ? name : "[other counters]";
        size_t length = 0;

        for (; text[length] && length < TRACER_COUNTER_NAME_SIZE - 1; length++)
            root->counters[index].name[length] = text[length];
        __atomic_store_n(&root->counter_count, index + 1, __ATOMIC_RELEASE);
    }
    __atomic_store_n(&root->counter_lock, 0U, __ATOMIC_RELEASE);
    return &root->counters[index < TRACER_MAX_COUNTERS ? index : TRACER_MAX_COUNTERS - 1];
}

TRACER_INLINE_ void tracer_counter_add(struct tracer_counter *counter, uint64_t amount)
{
    __atomic_fetch_add(&counter->value, amount, __ATOMIC_RELAXED);
}

#endif /* TRACER_LAYOUT_ONLY */

#ifdef __cplusplus
}
#endif

#endif
