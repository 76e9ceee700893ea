/* How the tracer answers what a walk asks. bpf/walk/world.h says what each function does. */
#include "walk/host.h"

#include "base/array.h"
#include "base/clock.h"
#include "walk/capture.h"

#include <errno.h>
#include <sys/resource.h>

struct host_walker {
    const struct walk_world *world;
    struct capture capture;
    struct thread_state thread; /* of the last walk, for its hints */
    struct key_bucket sent_keys[KEY_BUCKETS];
    struct key_bucket search_notes[KEY_BUCKETS];
    struct probe_thread probe_thread;
    struct shadow_stack shadow_stack;
    struct shadow_chunk shadow_chunk;
};

/* In BPF the world is implicit, so a walker's questions do not say which walk they are for. */
static __thread struct host_walker *current;

#define ASK(function, ...) current->world->function(current->world->context, __VA_ARGS__)

const volatile struct settings *walk_settings(void)
{
    return &current->world->settings;
}

u64 clock_now(void)
{
    return now_ns();
}

u64 current_switches(void)
{
    struct rusage usage = {0};

    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw + usage.ru_nivcsw;
}

bool read_target(void *to, u32 size, u64 address)
{
    bool is_read = ASK(read, address, to, size);

    if (!is_read)
        memset(to, 0, size);
    return is_read;
}

/* Page by page, as the one after the text's end may not be mapped. */
long read_target_text(void *to, u32 size, u64 address)
{
    char *text = to;

    for (u32 done = 0, part; done < size; done += part) {
        part = MIN(size - done, SMALLEST_PAGE_SIZE - (address + done) % SMALLEST_PAGE_SIZE);
        if (!read_target(text + done, part, address + done))
            return -EFAULT;
        if (memchr(text + done, 0, part))
            break;
    }
    text[size - 1] = '\0';
    return (long)strlen(text) + 1;
}

bool find_code(u64 address, struct code_mapping *found, struct mapping_scratch *scratch)
{
    (void)scratch;
    return ASK(find_code, address, found);
}

int find_unwind_rule(const struct code_mapping *mapping, u32 offset, struct unwind_rule *rule)
{
    *rule = *ASK(find_rule, mapping->info.file_key, offset);
    return 0;
}

const struct runtime_config *runtime_config_of(u64 image, enum runtime_id runtime)
{
    (void)image;
    return ASK(find_config, runtime);
}

bool send_record(void *record, u64 size, bool urgent)
{
    (void)urgent;
    ASK(send, record, size);
    return true;
}

struct key_bucket *sent_keys_bucket(u32 index)
{
    return &current->sent_keys[index];
}

struct key_bucket *search_notes_bucket(u32 index)
{
    return &current->search_notes[index];
}

const volatile struct probe_control *find_probe_control(void)
{
    return &current->world->probe_control;
}

static void *copy_from(enum probe_table table, const void *key, void *copy)
{
    return ASK(read_probe_table, table, key, copy) ? copy : NULL;
}

struct probe_thread *find_probe_thread(struct thread_key key)
{
    return copy_from(PROBE_THREADS, &key, &current->probe_thread);
}

struct shadow_stack *find_shadow_stack(u64 id)
{
    return copy_from(SHADOW_STACKS, &id, &current->shadow_stack);
}

struct shadow_chunk *find_shadow_chunk(u64 key)
{
    return copy_from(SHADOW_CHUNKS, &key, &current->shadow_chunk);
}

struct host_walker *host_walker_new(const struct walk_world *world)
{
    struct host_walker *walker = alloc_zeroed(sizeof(*walker));

    walker->world = world;
    return walker;
}

void host_walker_free(struct host_walker *walker)
{
    free(walker);
}

const struct sample_record *host_walk_native(struct host_walker *walker,
                                             const struct stopped_thread *thread)
{
    struct capture *capture = &walker->capture;

    current = walker;
    if (memcmp(&capture->sample.thread, &thread->key, sizeof(thread->key)) != 0)
        walker->thread = (struct thread_state){0};
    capture_begin(capture, &thread->key, thread->thread_pointer);
    memcpy(capture->sample.comm, thread->comm, COMM_SIZE);
    capture->sample.native_status = thread->status;
    capture->start = thread->start;
    capture->native.mapping_count = 0;
    if (thread->status == WALK_CONTINUE)
        native_walk(capture);
    return &capture->sample;
}

const struct sample_record *host_walk(struct host_walker *walker,
                                      const struct stopped_thread *thread, size_t *size)
{
    struct capture *capture = &walker->capture;

    host_walk_native(walker, thread);
    if (thread->status == WALK_CONTINUE)
        script_walk(capture, &walker->thread);
    capture->sample.flags |= SAMPLE_KEYED;
    capture->sample.perf_map_size = PERF_MAP_AS_IT_IS;
    capture->sample.key = capture_key(capture);
    *size = sizeof(capture->sample) + capture->payload_size;
    return &capture->sample;
}

u64 host_walker_stack_pointer(const struct host_walker *walker)
{
    return walker->capture.native.registers.value[REGISTER_SP];
}
