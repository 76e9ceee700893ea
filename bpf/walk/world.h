/* All that a walk asks of the world. The code in walk/ and the walkers in runtime/ use nothing
 * else, so they are built twice: for BPF, where track/world.h answers and mostly inlines, and for
 * the tracer itself, where user/walk/ does.
 *
 * The thread's identity and registers are not asked for. The world puts them in the capture. */
#pragma once

#include "shadow_stacks.h"

#define KEY_BUCKETS 8192
#define BUCKET_SIZE 4

struct key_bucket {
    u64 entries[BUCKET_SIZE];
};

/* repeat() calls `step(turn, context)` until it returns nonzero, `count` times at most. */
#ifdef __bpf__
#include "track/world.h"
#define repeat(count, step, context) bpf_loop(count, step, context, 0)
#define KEEPS_STATISTICS (settings.features.statistics)
#else
#define KEEPS_STATISTICS false
#define barrier() asm volatile("" ::: "memory")
#define repeat(count, step, context)                                                               \
    for (u32 turn_ = 0; turn_ < (count) && !step(turn_, context); turn_++)
#endif

const volatile struct settings *walk_settings(void);

/* By the tracer's monotonic clock. The second changes when the thread that walks loses its CPU. */
u64 clock_now(void);
u64 current_switches(void);

/* Memory. What cannot be read becomes zeros. A text's size includes its final zero, and is negative
 * if it cannot be read. */
bool read_target(void *to, u32 size, u64 address);
long read_target_text(void *to, u32 size, u64 address);

/* 0 if the address cannot be read. */
SHARED_INLINE u64 read_target_word(u64 address)
{
    u64 word;

    read_target(&word, sizeof(word), address);
    return word;
}

/* Code. The first returns false if nothing is mapped at the address. */
bool find_code(u64 address, struct code_mapping *found, struct mapping_scratch *scratch);
int find_unwind_rule(const struct code_mapping *mapping, u32 offset, struct unwind_rule *rule);

/* Null unless the runtime is attached. */
const struct runtime_config *runtime_config_of(u64 image, enum runtime_id runtime);

/* Records. An urgent one wakes the tracer. False if there was no room. */
bool send_record(void *record, u64 size, bool urgent);

/* Two caches that outlast a walk: the keys that were sent, and the notes of searches. */
struct key_bucket *sent_keys_bucket(u32 index);
struct key_bucket *search_notes_bucket(u32 index);

/* What probes keep. The last three are null if there is none. */
const volatile struct probe_control *find_probe_control(void);
struct probe_thread *find_probe_thread(struct thread_key key);
struct shadow_stack *find_shadow_stack(u64 id);
struct shadow_chunk *find_shadow_chunk(u64 key);

/* Statistics, which only the kernel keeps. Elsewhere KEEPS_STATISTICS is false and these do not
 * exist. The first is for a runtime whose hooks tell a context from an earlier one at its address.
 */
int place_in_context(struct sample_record *sample, u64 id, u32 runtime, int has_own_heap);
int place_in_probed_context(struct sample_record *sample, struct probe_thread *thread);
u64 open_context_label(u64 image, u64 id); /* 0 unless it is open */
void count_lost_report(void);
