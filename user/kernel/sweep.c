#include "kernel/sweep.h"

#include "kernel/internal.h"

static void clear_array(const struct bpf_map *map)
{
    u32 count = bpf_map__max_entries(map);
    SCOPED u32 *keys = alloc_zeroed(count * sizeof(*keys));
    SCOPED void *zeros = alloc_zeroed((size_t)count * bpf_map__value_size(map));

    for (u32 key = 0; key < count; key++)
        keys[key] = key;
    bpf_map_update_batch(bpf_map__fd(map), keys, zeros, &count, NULL);
}

void kernel_forget_sent_keys(struct kernel *kernel)
{
    const struct tracer_bpf *bpf = kernel->bpf;
    u32 count = MAX(bpf_map__max_entries(bpf->maps.tick_captures),
                    bpf_map__max_entries(bpf->maps.pooled_captures));

    clear_array(bpf->maps.known_functions);
    for (u32 index = 0; index < count; index++)
        kernel_query(bpf->progs.query_forget_recent_functions, &(u32){index}, sizeof(u32));
}

struct word_visitor {
    kernel_word_fn *visit;
    void *context;
    size_t word_count; /* in a value */
};

static bool visit_words(void *context, const void *key, const void *value)
{
    const struct word_visitor *visitor = context;

    (void)key;
    for (const u64 *word = value; word < (const u64 *)value + visitor->word_count; word++)
        if (*word)
            visitor->visit(visitor->context, *word);
    return false;
}

void kernel_each_word(const struct kernel *kernel, const char *name, kernel_word_fn *visit,
                      void *context)
{
    const struct bpf_map *map = bpf_object__find_map_by_name(kernel->bpf->obj, name);

    kernel_visit_map(
        map, visit_words,
        &(struct word_visitor){visit, context, bpf_map__value_size(map) / sizeof(u64)});
}

bool kernel_bank_is_active(const struct kernel *kernel, u64 key)
{
    return (key ^ key_without_bank(key)) == kernel->bpf->bss->active_bank;
}

void kernel_switch_banks(struct kernel *kernel)
{
    kernel->bpf->bss->active_bank ^= 1;
}
