#include "kernel/contexts.h"

#include "kernel/internal.h"

#include <stdio.h>

u64 kernel_context_serial(const struct kernel *kernel, struct context_key key)
{
    struct context_state state;

    return bpf_map_lookup_elem(MAP_FD(kernel, contexts), &key, &state) ? 0 : state.serial;
}

void kernel_forget_context(struct kernel *kernel, struct context_key key, u64 serial)
{
    if (kernel_context_serial(kernel, key) == serial)
        bpf_map_delete_elem(MAP_FD(kernel, contexts), &key);
}

int kernel_share_statistics(struct kernel *kernel, u32 pid, const char *const names[COUNTER_SLOTS],
                            u32 *id)
{
    LIBBPF_OPTS(bpf_get_fd_by_id_opts, read_only, .open_flags = BPF_F_RDONLY);
    struct shared_answer answer = {0};
    struct bpf_map_info map = {0};
    u32 size = sizeof(map);
    int error = bpf_obj_get_info_by_fd(MAP_FD(kernel, shared_answers), &map, &size);

    for (int slot = 0; slot < COUNTER_SLOTS; slot++)
        snprintf(answer.names[slot], sizeof(answer.names[slot]), "%s", names[slot] ?: "");
    for (u32 key = 0; key < SHARED_ANSWERS && !error; key++)
        error = kernel_map_update(MAP_FD(kernel, shared_answers), &key, &answer);
    kernel->bpf->bss->probe_control.asking_pid = pid;
    *id = map.id;
    return error ?: bpf_map_get_fd_by_id_opts(map.id, &read_only);
}

void kernel_set_counted_slots(struct kernel *kernel, u32 slots)
{
    kernel->bpf->bss->probe_control.counted_slots = slots;
}
