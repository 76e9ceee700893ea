#include "kernel/abilities.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <string.h>
#include <unistd.h>

struct ability {
    const char *name;
    int id;
};

static const struct ability program_types[] = {
    {"perf event programs", BPF_PROG_TYPE_PERF_EVENT},
    {"syscall programs", BPF_PROG_TYPE_SYSCALL},
};

static const struct ability map_types[] = {
    {"ring buffers", BPF_MAP_TYPE_RINGBUF},
    {"task storage", BPF_MAP_TYPE_TASK_STORAGE},
};

static const struct ability helpers[] = {
    {"bpf_loop", BPF_FUNC_loop},
    {"bpf_get_attach_cookie", BPF_FUNC_get_attach_cookie},
    {"bpf_get_current_task_btf", BPF_FUNC_get_current_task_btf},
    {"bpf_task_pt_regs", BPF_FUNC_task_pt_regs},
    {"bpf_snprintf", BPF_FUNC_snprintf},
};

/* Fields that the programs read with no alternative. */
static const struct {
    const char *name, *type, *field;
} fields[] = {
    {"the maple tree of mappings", "mm_struct", "mm_mt"},
    {"task_struct.__state", "task_struct", "__state"},
};

static void add_unless(struct buffer *missing, bool is_present, const char *name)
{
    if (!is_present)
        buffer_printf(missing, "%s%s", missing->size ? ", " : "", name);
}

/* It may lie in a struct or union that has no name. */
static bool has_field(const struct btf *types, int id, const char *field)
{
    const struct btf_type *type = id > 0 ? btf__type_by_id(types, id) : NULL;

    for (int i = 0; type && btf_is_composite(type) && i < btf_vlen(type); i++) {
        const struct btf_member *member = &btf_members(type)[i];

        if (member->name_off ? strcmp(btf__name_by_offset(types, member->name_off), field) == 0
                             : has_field(types, (int)member->type, field))
            return true;
    }
    return false;
}

bool kernel_can_be_asked(void)
{
    return libbpf_probe_bpf_map_type(BPF_MAP_TYPE_ARRAY, NULL) == 1;
}

void kernel_list_missing(struct buffer *missing)
{
    libbpf_print_fn_t print = libbpf_set_print(NULL);
    struct btf *types = btf__load_vmlinux_btf();

    for (size_t i = 0; i < COUNT_OF(program_types); i++)
        add_unless(missing, libbpf_probe_bpf_prog_type(program_types[i].id, NULL),
                   program_types[i].name);
    for (size_t i = 0; i < COUNT_OF(map_types); i++)
        add_unless(missing, libbpf_probe_bpf_map_type(map_types[i].id, NULL), map_types[i].name);
    for (size_t i = 0; i < COUNT_OF(helpers); i++)
        add_unless(missing, libbpf_probe_bpf_helper(BPF_PROG_TYPE_PERF_EVENT, helpers[i].id, NULL),
                   helpers[i].name);
    for (size_t i = 0; types && i < COUNT_OF(fields); i++)
        add_unless(missing,
                   has_field(types, btf__find_by_name_kind(types, fields[i].type, BTF_KIND_STRUCT),
                             fields[i].field),
                   fields[i].name);
    btf__free(types);
    libbpf_set_print(print);
}

bool kernel_has_sleepable_uprobes(void)
{
    const struct bpf_insn return_zero[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                           {.code = BPF_JMP | BPF_EXIT}};
    LIBBPF_OPTS(bpf_prog_load_opts, options, .prog_flags = BPF_F_SLEEPABLE);
    int program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", return_zero,
                                COUNT_OF(return_zero), &options);

    return program >= 0 && !close(program) && !access("/sys/bus/event_source/devices/uprobe", F_OK);
}
