/* How BPF answers what a walk asks. walk/world.h says what each function does. */
#pragma once

#include "track/mapping.h"
#include "track/maps.h"

DEFINE_HASH(files, u64, struct file_state, MAX_FILES);
DEFINE_ARRAY(known_functions, BPF_MAP_TYPE_ARRAY, struct key_bucket, KEY_BUCKETS);
DEFINE_ARRAY(search_notes, BPF_MAP_TYPE_ARRAY, struct key_bucket, KEY_BUCKETS);
DEFINE_HASH(probe_threads, struct thread_key, struct probe_thread, MAX_THREADS);
DEFINE_HASH(shadow_stacks, u64, struct shadow_stack, MAX_SHADOW_STACKS);
DEFINE_HASH(shadow_chunks, u64, struct shadow_chunk, 2 * MAX_SHADOW_STACKS);

extern volatile struct probe_control probe_control;

/* A bit for each runtime that the tracer has attached to any process. It spares the look-ups. */
extern volatile u64 attached_runtimes;

SHARED_INLINE const struct runtime_config *runtime_config_of(u64 image, enum runtime_id runtime)
{
    return (settings.walkers >> runtime & 1) && (attached_runtimes >> runtime & 1)
               ? LOOKUP(runtime_configs, {image, runtime})
               : NULL;
}

SHARED_INLINE const volatile struct settings *walk_settings(void)
{
    return &settings;
}

SHARED_INLINE bool find_code(u64 address, struct code_mapping *found,
                             struct mapping_scratch *scratch)
{
    struct mapping_info *info = &found->info;

    if (!mapping_find(address, info, scratch))
        return false;
    /* No loader maps a program's code shared. A compiler does, to write it through a second view.
     */
    if (info->flags & AREA_SHARED)
        info->file_key = 0;

    u64 key = info->file_key;
    const struct file_state *file = key ? bpf_map_lookup_elem(&files, &key) : NULL;

    if (!file && key != VDSO_FILE_KEY && mapping_fills_a_hole(info, scratch)) {
        key = info->file_key;
        file = bpf_map_lookup_elem(&files, &key);
    }
    if (!file && key) {
        key = archive_member_key(key, info->file_offset);
        if ((file = bpf_map_lookup_elem(&files, &key))) {
            info->file_key = key;
            info->file_offset -= (u64)file->first_page * SMALLEST_PAGE_SIZE;
        }
    }
    found->file = file ? *file : (struct file_state){0};
    found->file_is_known = file || !key;
    return true;
}

SHARED_INLINE void count_lost_report(void)
{
    count(lost_reports, 1);
}

SHARED_INLINE const volatile struct probe_control *find_probe_control(void)
{
    return &probe_control;
}

#define DEFINE_LOOKUP(name, map, key_type)                                                         \
    SHARED_INLINE __typeof__((map).value) name(key_type key)                                       \
    {                                                                                              \
        return bpf_map_lookup_elem(&(map), &key);                                                  \
    }
DEFINE_LOOKUP(sent_keys_bucket, known_functions, u32)
DEFINE_LOOKUP(search_notes_bucket, search_notes, u32)
DEFINE_LOOKUP(find_probe_thread, probe_threads, struct thread_key)
DEFINE_LOOKUP(find_shadow_stack, shadow_stacks, u64)
DEFINE_LOOKUP(find_shadow_chunk, shadow_chunks, u64)
