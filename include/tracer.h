/* tracer.h: lets the tracer see an interpreter's own frames. MIT licence.
 *
 * Include it and call it; there is nothing to link or to switch on. It writes only this program's
 * memory, which the tracer finds by an ELF note and reads at each tick. So it survives
 * `strip`, and a tracer that attaches late sees the whole stack.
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
#include <sched.h>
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
#define TRACER_CHUNK_CONTEXTS 32
#define TRACER_SHARED_COUNTERS 16
#define TRACER_SHARED_ANSWERS 64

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
    uint64_t serial;         /* tells it from the next one in its place */
    uint64_t is_open;
    uint64_t heap_peak; /* plus one */
    uint64_t counters[TRACER_MAX_COUNTERS];
    struct tracer_context *next_unused;
} tracer_context;

/* Contexts lie in chunks that are never freed, so the tracer can list them while they change. */
struct tracer_chunk {
    struct tracer_chunk *next;
    tracer_context contexts[TRACER_CHUNK_CONTEXTS];
};

struct tracer_thread {
    struct tracer_thread *next;
    uintptr_t id;                /* pthread_self() */
    struct tracer_thread **slot; /* points back at this for as long as the thread lives */
    tracer_context *context;
    const char *phase;
    uint64_t tid;
    tracer_context own; /* for the time outside every context; its counters are the thread's */
};

struct tracer_counter {
    uint64_t value;
    char name[TRACER_COUNTER_NAME_SIZE];
};

struct tracer_root {
    struct tracer_thread *threads[TRACER_THREAD_BUCKETS];
    uint32_t counter_count;
    uint32_t lock;
    struct tracer_counter counters[TRACER_MAX_COUNTERS];
    struct tracer_chunk *chunks;
    tracer_context *unused;
    uint64_t last_serial;
    uint64_t last_ticket;
};

/* What the tracer is told at once, because it would be gone at the next look. */
enum tracer_event {
    TRACER_EVENT_CLOSE,
    TRACER_EVENT_THREAD_END,
    TRACER_EVENT_EXIT,
    TRACER_EVENT_QUESTION,
    TRACER_EVENT_PUSH
};

/* What `tracer --share-stats` lets the program look up. */
struct tracer_answer {
    uint64_t sequence; /* odd while it is being written */
    uint64_t ticket;
    uint64_t counted; /* a bit for each counter */
    uint64_t has_context;
    uint64_t values[2][TRACER_SHARED_COUNTERS];
    char names[TRACER_SHARED_COUNTERS][TRACER_COUNTER_NAME_SIZE];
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

/* These do nothing. They are places for the tracer to put a probe, when it keeps statistics. */
#define TRACER_OWN_ __attribute__((visibility("hidden")))
TRACER_OWN_ void tracer_tell_v1(enum tracer_event, struct tracer_root *, uintptr_t);
TRACER_OWN_ void tracer_tell_frame_v1(enum tracer_event, struct tracer_root *, uintptr_t);
TRACER_OWN_ extern volatile uint16_t tracer_watches_frames_v1; /* raised while that has a probe */

#define TRACER_ONE_PER_FILE_(name, section, flags, content)                                        \
    ".pushsection " section "." #name ", \"" flags "G\", %progbits, " #name ", comdat\n"           \
    ".weak " #name "\n.hidden " #name "\n.balign 4\n" #name ":\n" content ".popsection\n"
#define TRACER_EMPTY_FUNCTION_(name)                                                               \
    TRACER_ONE_PER_FILE_(name, ".text", "ax",                                                      \
                         ".cfi_startproc\nnop\nret\n.cfi_endproc\n.type " #name                    \
                         ", %function\n.size " #name ", . - " #name "\n")

/* The note's type is the layout's version. It holds the distances to a pointer to the root, and to
 * the three things above. */
/* clang-format off */
__asm__(".ifndef tracer_watches_frames_v1\n"
        TRACER_EMPTY_FUNCTION_(tracer_tell_v1)
        TRACER_EMPTY_FUNCTION_(tracer_tell_frame_v1)
        TRACER_ONE_PER_FILE_(tracer_watches_frames_v1, ".data", "aw", ".long 0\n")
        ".endif\n"
        ".pushsection .data.rel.ro, \"aw\"\n"
        ".balign 8\n"
        "991: .quad tracer_root_v1\n"
        ".popsection\n"
        ".pushsection .note.tracer, \"a\", %note\n"
        ".balign 4\n"
        ".long 7, 16, 1\n"
        ".asciz \"tracer\"\n"
        ".balign 4\n"
        ".long 991b - .\n"
        ".long tracer_tell_v1 - ., tracer_tell_frame_v1 - ., tracer_watches_frames_v1 - .\n"
        ".popsection");
/* clang-format on */

TRACER_OWN_ extern int tracer_has_exited_v1;
TRACER_OWN_ __attribute__((weak)) int tracer_has_exited_v1; /* NOLINT: one in each file */

static __attribute__((destructor)) void tracer_exit_(void)
{
    if (!tracer_has_exited_v1++)
        tracer_tell_v1(TRACER_EVENT_EXIT, &tracer_root_v1, 0);
}

/* syscall() is not declared in strict C. */
enum {
#ifdef __aarch64__
    TRACER_GETPID_ = 172,
    TRACER_FCNTL_ = 25,
    TRACER_GETTID_ = 178,
    TRACER_BPF_ = 280
#else
    TRACER_GETPID_ = 39,
    TRACER_FCNTL_ = 72,
    TRACER_GETTID_ = 186,
    TRACER_BPF_ = 321
#endif
};

TRACER_INLINE_ long tracer_system_call_(long number, long first, long second, long third)
{
#ifdef __x86_64__
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third)
                     : "rcx", "r11", "memory");
    return number;
#elif defined __aarch64__
    long result;

    __asm__ volatile("mov x8, %1\nmov x0, %2\nmov x1, %3\nmov x2, %4\nsvc 0\nmov %0, x0"
                     : "=r"(result)
                     : "r"(number), "r"(first), "r"(second), "r"(third)
                     : "x0", "x1", "x2", "x8", "memory");
    return result;
#else
    return (void)number, (void)first, (void)second, (void)third, -1;
#endif
}

/* The lock holds its owner's pid plus 2, so that a child takes over one that a thread of its parent
 * held at the fork. What it guards is valid after each store. An owner with no known pid holds 1.
 */
TRACER_INLINE_ void tracer_lock_(void)
{
    uint32_t own = (uint32_t)tracer_system_call_(TRACER_GETPID_, 0, 0, 0) + 2, holder = 0;

    while (!__atomic_compare_exchange_n(&tracer_root_v1.lock, &holder, own, 0, __ATOMIC_ACQUIRE,
                                        __ATOMIC_RELAXED)) {
        if (holder == own || holder == 1) {
            holder = 0;
            sched_yield();
        }
    }
}

TRACER_INLINE_ void tracer_unlock_(void)
{
    __atomic_store_n(&tracer_root_v1.lock, 0U, __ATOMIC_RELEASE);
}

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
    if (thread->slot)
        tracer_tell_v1(TRACER_EVENT_THREAD_END, &tracer_root_v1, (uintptr_t)thread);
    memset(thread->own.counters, 0, sizeof(thread->own.counters));
    thread->tid = (uint64_t)tracer_system_call_(TRACER_GETTID_, 0, 0, 0);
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
#elif defined __aarch64__
    uintptr_t stack_pointer;

    __asm__ volatile("mov %0, sp" : "=r"(stack_pointer));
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
    if (__builtin_expect(tracer_watches_frames_v1, 0))
        tracer_tell_frame_v1(TRACER_EVENT_PUSH, &tracer_root_v1, (uintptr_t)name);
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

/* Returns one of a new chunk's contexts, and makes the others unused. */
TRACER_RARE_ tracer_context *tracer_add_chunk_(void)
{
    struct tracer_root *root = &tracer_root_v1;
    struct tracer_chunk *chunk = (struct tracer_chunk *)calloc(1, sizeof(*chunk));
    int index;

    if (!chunk)
        return NULL;
    tracer_lock_();
    chunk->next = root->chunks;
    __atomic_store_n(&root->chunks, chunk, __ATOMIC_RELEASE);
    for (index = TRACER_CHUNK_CONTEXTS - 1; index; index--) {
        chunk->contexts[index].next_unused = root->unused;
        __atomic_store_n(&root->unused, &chunk->contexts[index], __ATOMIC_RELEASE);
    }
    tracer_unlock_();
    return chunk->contexts;
}

/* Without a name, it is labelled with its address. Null, if memory ran out, is safe to use. */
TRACER_INLINE_ tracer_context *tracer_context_create(const char *name)
{
    struct tracer_root *root = &tracer_root_v1;
    tracer_context *context;
    uint64_t serial;

    tracer_lock_();
    serial = ++root->last_serial;
    context = root->unused;
    if (context)
        root->unused = context->next_unused;
    tracer_unlock_();
    if (!context)
        context = tracer_add_chunk_();
    if (context) {
        memset(context, 0, sizeof(*context));
        context->name = name;
        context->serial = serial;
        __atomic_store_n(&context->is_open, 1, __ATOMIC_RELEASE);
    }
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

/* Ends it. No thread may be in it. */
TRACER_INLINE_ void tracer_context_close(tracer_context *context)
{
    if (!context)
        return;
    context->is_open = 0;
    tracer_tell_v1(TRACER_EVENT_CLOSE, &tracer_root_v1, (uintptr_t)context);
    free(context->frames);
    tracer_lock_();
    context->next_unused = tracer_root_v1.unused;
    __atomic_store_n(&tracer_root_v1.unused, context, __ATOMIC_RELEASE);
    tracer_unlock_();
}

/* The size of the heap of the context that the thread is in. */
TRACER_INLINE_ void tracer_set_heap(uint64_t bytes)
{
    struct tracer_thread *thread = tracer_this_thread_();

    if (thread && bytes >= thread->context->heap_peak)
        thread->context->heap_peak = bytes + 1;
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

/* Counters. Look one up by name once, and add to it from any thread. What is added also counts for
 * that thread, and for the context that it is in. */

TRACER_RARE_ struct tracer_counter *tracer_counter_named(const char *name)
{
    struct tracer_root *root = &tracer_root_v1;
    uint32_t index = 0;

    tracer_lock_();
    while (index < root->counter_count &&
           strncmp(root->counters[index].name, name, TRACER_COUNTER_NAME_SIZE - 1) != 0)
        index++;
    if (index == root->counter_count && index < TRACER_MAX_COUNTERS) {
        /* The last one is the sum of all that found no room. */
        const char *text = index + 1 < TRACER_MAX_COUNTERS ? name : "[other counters]";
        size_t length = 0;

        for (; text[length] && length < TRACER_COUNTER_NAME_SIZE - 1; length++)
            root->counters[index].name[length] = text[length];
        root->counters[index].name[length] = '\0';
        __atomic_store_n(&root->counter_count, index + 1, __ATOMIC_RELEASE);
    }
    tracer_unlock_();
    return &root->counters[index < TRACER_MAX_COUNTERS ? index : TRACER_MAX_COUNTERS - 1];
}

TRACER_INLINE_ void tracer_counter_add(struct tracer_counter *counter, uint64_t amount)
{
    struct tracer_thread *thread = tracer_this_thread_();
    size_t index = (size_t)(counter - tracer_root_v1.counters);

    __atomic_fetch_add(&counter->value, amount, __ATOMIC_RELAXED);
    if (!thread || index >= TRACER_MAX_COUNTERS)
        return;
    thread->own.counters[index] += amount;
    if (thread->context != &thread->own)
        thread->context->counters[index] += amount;
}

/* The program's own statistics, when it is launched by `tracer --share-stats`. */

typedef enum tracer_scope {
    TRACER_THREAD,
    TRACER_CONTEXT
} tracer_scope;

typedef enum tracer_status {
    TRACER_OK,
    TRACER_UNAVAILABLE,
    TRACER_NO_SUCH_COUNTER,
    TRACER_NO_CONTEXT
} tracer_status;

TRACER_INLINE_ const char *tracer_status_text(tracer_status status)
{
    static const char *const texts[] = {"ok", "unavailable", "no such counter", "no context"};

    return texts[status];
}

/* Returns the descriptor of a BPF map that can only be read, or -1. The variable has its number,
 * the map's id, and the process that it was granted to. */
TRACER_RARE_ long tracer_handle_(void)
{
    const long get_info = 15, set_flags = 2, close_on_exec = 1;
    char *text = getenv("TRACER_STATS_HANDLE");
    long handle = text ? strtol(text, &text, 10) : -1;
    uint32_t type_and_id[2] = {0, 0};
    uint64_t request[2];

    request[0] = (uint32_t)handle | (uint64_t)sizeof(type_and_id) << 32;
    request[1] = (uintptr_t)type_and_id;
    if (!text || tracer_system_call_(TRACER_BPF_, get_info, (long)request, sizeof(request)) ||
        type_and_id[1] != strtoul(text, &text, 10) ||
        tracer_system_call_(TRACER_GETPID_, 0, 0, 0) != strtol(text, &text, 10))
        return -1;
    tracer_system_call_(TRACER_FCNTL_, handle, set_flags, close_on_exec);
    return handle;
}

/* Returns the answer's sequence, which is odd if it cannot be had. */
TRACER_RARE_ uint64_t tracer_look_up_(long handle, uint64_t ticket, struct tracer_answer *answer)
{
    const long look_up = 1;
    uint32_t key = ticket % TRACER_SHARED_ANSWERS;
    uint64_t request[3];

    request[0] = (uint32_t)handle;
    request[1] = (uintptr_t)&key;
    request[2] = (uintptr_t)answer;
    answer->sequence = 1;
    tracer_system_call_(TRACER_BPF_, look_up, (long)request, sizeof(request));
    return answer->sequence;
}

/* The tracer answers while the thread is in the call. If it is gone, nothing changes. */
TRACER_RARE_ int tracer_ask_(long handle, struct tracer_answer *answer)
{
    uint64_t ticket = __atomic_add_fetch(&tracer_root_v1.last_ticket, 1, __ATOMIC_RELAXED);
    uint64_t before = tracer_look_up_(handle, ticket, answer), after;
    struct tracer_answer again;

    tracer_tell_v1(TRACER_EVENT_QUESTION, &tracer_root_v1, ticket);
    after = tracer_look_up_(handle, ticket, answer);
    return after != before && after % 2 == 0 && answer->ticket == ticket &&
           after == tracer_look_up_(handle, ticket, &again);
}

TRACER_RARE_ tracer_status tracer_read_own_(tracer_scope scope, const char *name, uint64_t *value)
{
    const struct tracer_thread *thread = tracer_thread_v1;
    uint32_t index = __atomic_load_n(&tracer_root_v1.counter_count, __ATOMIC_ACQUIRE);

    while (index && strcmp(tracer_root_v1.counters[index - 1].name, name) != 0)
        index--;
    if (!index)
        return TRACER_NO_SUCH_COUNTER;
    if (scope == TRACER_CONTEXT && (!thread || thread->context == &thread->own))
        return TRACER_NO_CONTEXT;
    *value = thread
                 ? (scope == TRACER_CONTEXT ? thread->context : &thread->own)->counters[index - 1]
                 : 0;
    return TRACER_OK;
}

/* Reads "allocs", "alloc_bytes", "frees", a counter of a probe file or one of the above, as it is
 * now for the calling thread or for its context. It allocates nothing. */
TRACER_RARE_ tracer_status tracer_read_counter(tracer_scope scope, const char *name,
                                               uint64_t *value)
{
    long handle = tracer_handle_();
    struct tracer_answer answer;
    int index = 0, attempts = handle < 0 ? 0 : 8;

    while (attempts && !tracer_ask_(handle, &answer))
        attempts--;
    if (!attempts)
        return TRACER_UNAVAILABLE;
    while (index < TRACER_SHARED_COUNTERS && (!*name || strcmp(answer.names[index], name) != 0))
        index++;
    if (index == TRACER_SHARED_COUNTERS)
        return tracer_read_own_(scope, name, value);
    if (!(answer.counted >> index & 1))
        return TRACER_UNAVAILABLE;
    if (scope == TRACER_CONTEXT && !answer.has_context)
        return TRACER_NO_CONTEXT;
    *value = answer.values[scope][index];
    return TRACER_OK;
}

#endif /* TRACER_LAYOUT_ONLY */

#ifdef __cplusplus
}
#endif

#endif
