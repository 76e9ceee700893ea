/* Opens the programs with only the parts that a run needs. Further copies share the first one's
 * maps and variables. */
#include "kernel/internal.h"

#include <elf.h>
#include <errno.h>

#define LIST_ENTRIES(name)                                                                         \
    {WALKER_BIT(RUNTIME_##name), #name "_begin"}, {WALKER_BIT(RUNTIME_##name), #name "_next"},
#define LIST_STEP(name) {STEP_BIT(RUNTIME_##name), #name "_step"},
#define LIST_TASK_FUNCTION(name) {TASKS_BIT, #name},

static const struct {
    u64 bit;
    const char *name;
} entries[] = {{PROBES_BIT, "shadow_end_thread"},
               {PROBES_BIT, "counting_end_thread"},
               {MEMBERS_BIT, "task_is_member"},
               FOR_EACH_WALKED_RUNTIME(LIST_ENTRIES) FOR_EACH_COMPILING_RUNTIME(LIST_STEP)
                   FOR_EACH_TASK_FUNCTION(LIST_TASK_FUNCTION)};

/* libbpf loads only the functions that a program calls. A branch that is never taken would not do:
 * the verifier spends much of its time on all the code that it is given. */
static void redirect_calls(u8 *image, u64 parts)
{
    const Elf64_Ehdr *header = (const void *)image;
    const Elf64_Shdr *sections = (const void *)(image + header->e_shoff), *table = sections;

    while (table->sh_type != SHT_SYMTAB)
        table++;

    const Elf64_Sym *symbols = (const void *)(image + table->sh_offset);
    const char *names = (const char *)image + sections[table->sh_link].sh_offset;
    size_t count = table->sh_size / sizeof(*symbols), stand_in = STN_UNDEF;
    SCOPED bool *is_left_out = alloc_zeroed(count);

    for (size_t index = 0; index < count; index++) {
        const char *name = names + symbols[index].st_name;

        if (ELF64_ST_TYPE(symbols[index].st_info) != STT_FUNC)
            continue;
        stand_in = strcmp(name, "part_not_loaded") ? stand_in : index;
        for (size_t i = 0; i < COUNT_OF(entries); i++)
            is_left_out[index] |= !(parts & entries[i].bit) && !strcmp(name, entries[i].name);
    }
    for (const Elf64_Shdr *section = sections; section < sections + header->e_shnum; section++) {
        Elf64_Rel *calls = (void *)(image + section->sh_offset);

        for (size_t i = 0; section->sh_type == SHT_REL && i < section->sh_size / sizeof(*calls);
             i++)
            if (is_left_out[ELF64_R_SYM(calls[i].r_info)])
                calls[i].r_info = ELF64_R_INFO(stand_in, ELF64_R_TYPE(calls[i].r_info));
    }
}

struct tracer_bpf *kernel_open_object(const struct kernel *kernel, u64 parts)
{
    struct tracer_bpf *bpf = alloc_zeroed(sizeof(*bpf));
    int error = tracer_bpf__create_skeleton(bpf);

    if (!error) {
        LIBBPF_OPTS(bpf_object_open_opts, options, .btf_custom_path = kernel->types_path);
        u8 *image = alloc_copy(bpf->skeleton->data, bpf->skeleton->data_sz);

        redirect_calls(image, parts);
        bpf->skeleton->data = image;
        error = bpf_object__open_skeleton(bpf->skeleton, &options);
        free(image);
    }
    if (error)
        tracer_bpf__destroy(bpf);
    errno = -error;
    return error ? NULL : bpf;
}

int kernel_open_copy(const struct kernel *kernel, u64 parts, struct tracer_bpf **result)
{
    struct tracer_bpf *copy = *result = kernel_open_object(kernel, parts);
    struct bpf_map *map, *original = NULL;
    struct bpf_program *program;
    int error = 0;

    if (!copy)
        return -errno;
    copy->rodata->settings = kernel->bpf->rodata->settings;
    copy->rodata->settings.walkers = (u32)parts;
    bpf_object__for_each_program (program, copy->obj)
        bpf_program__set_autoload(program, false);
    bpf_object__for_each_map (map, copy->obj) {
        original = bpf_object__next_map(kernel->bpf->obj, original);
        if (!error && (!bpf_map__is_internal(map) || map == copy->maps.bss))
            error = bpf_map__reuse_fd(map, bpf_map__fd(original));
    }
    return error;
}
