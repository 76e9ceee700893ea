#include "kernel/kernel_types.h"

#include "base/buffer.h"
#include "base/table.h"
#include "kernel/support.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* A relocation does not look behind a pointer, so this one stands for all. */
#define ANY_POINTER 1

struct subset {
    const char *names; /* the kernel's */
    ARRAY(const struct btf_type *) all;
    u32 *new_ids;
    ARRAY(u32) chosen; /* the kernel's ids, in the order of the new ones */
    struct buffer types, texts;
};

/* 0 for a kind that is newer than this code. */
static size_t size_of(const struct btf_type *type)
{
    static const struct {
        u8 once, each;
    } extra[] = {
        [BTF_KIND_INT] = {sizeof(u32), 0},
        [BTF_KIND_ARRAY] = {sizeof(struct btf_array), 0},
        [BTF_KIND_STRUCT] = {0, sizeof(struct btf_member)},
        [BTF_KIND_UNION] = {0, sizeof(struct btf_member)},
        [BTF_KIND_ENUM] = {0, sizeof(struct btf_enum)},
        [BTF_KIND_FUNC_PROTO] = {0, sizeof(struct btf_param)},
        [BTF_KIND_VAR] = {sizeof(struct btf_var), 0},
        [BTF_KIND_DATASEC] = {0, sizeof(struct btf_var_secinfo)},
        [BTF_KIND_DECL_TAG] = {sizeof(struct btf_decl_tag), 0},
        [BTF_KIND_ENUM64] = {0, 3 * sizeof(u32)},
    };
    u16 kind = btf_kind(type);

    return kind < COUNT_OF(extra)
               ? sizeof(*type) + extra[kind].once + (size_t)extra[kind].each * btf_vlen(type)
               : 0;
}

static u32 choose(struct subset *subset, u32 id)
{
    if (btf_is_ptr(subset->all.items[id]))
        return ANY_POINTER;
    if (id && !subset->new_ids[id]) {
        array_push(&subset->chosen, id);
        subset->new_ids[id] = ANY_POINTER + subset->chosen.count;
    }
    return subset->new_ids[id];
}

static u32 copy_name(struct subset *subset, u32 offset)
{
    u32 copy = offset ? subset->texts.size : 0;

    if (offset)
        buffer_add(&subset->texts, subset->names + offset, strlen(subset->names + offset) + 1);
    return copy;
}

static void copy_type(struct subset *subset, const struct btf_type *original)
{
    size_t size = btf_is_any_enum(original) ? sizeof(*original) : size_of(original);

    buffer_add(&subset->types, original, size);

    struct btf_type *type = (void *)(subset->types.data + subset->types.size - size);

    type->name_off = copy_name(subset, type->name_off);
    if (btf_is_any_enum(type))
        type->info -= btf_vlen(type);
    else if (btf_is_mod(type) || btf_is_typedef(type))
        type->type = choose(subset, type->type);
    if (btf_is_array(type)) {
        btf_array(type)->type = choose(subset, btf_array(type)->type);
        btf_array(type)->index_type = choose(subset, btf_array(type)->index_type);
    }
    for (int i = 0; btf_is_composite(type) && i < btf_vlen(type); i++) {
        btf_members(type)[i].name_off = copy_name(subset, btf_members(type)[i].name_off);
        btf_members(type)[i].type = choose(subset, btf_members(type)[i].type);
    }
}

static u16 first_letters(const char *name)
{
    return (u8)name[0] << 8 | (u8)name[1];
}

/* What follows three underscores tells the shapes of one struct apart. */
static void choose_by_name(struct subset *subset, const struct btf *wanted)
{
    SCOPED_TABLE struct table names = {0};
    bool may_begin[1 << 16] = {0}; /* by two letters, which spares most names the look-up */

    for (u32 id = 1; id < btf__type_cnt(wanted); id++) {
        const struct btf_type *type = btf__type_by_id(wanted, id);
        const char *name = btf__name_by_offset(wanted, type->name_off);

        if (!btf_is_composite(type) || !*name)
            continue;
        table_intern(&names, name, (strstr(name, "___") ?: strchr(name, '\0')) - name, NULL);
        may_begin[first_letters(name)] = true;
    }
    for (u32 id = 1; id < subset->all.count; id++) {
        const char *name = subset->names + subset->all.items[id]->name_off;

        if (btf_is_composite(subset->all.items[id]) && *name && may_begin[first_letters(name)] &&
            table_find(&names, name, strlen(name)) != TABLE_NONE)
            choose(subset, id);
    }
}

static int write_subset(int fd, const struct btf_header *kernel, const struct btf *wanted)
{
    static const struct btf_type nothing, pointer = {.info = BTF_KIND_PTR << 24};
    const char *body = (const char *)kernel + kernel->hdr_len, *at = body + kernel->type_off;
    const char *end = at + kernel->type_len;
    struct subset subset = {.names = body + kernel->str_off};

    array_push(&subset.all, &nothing);
    for (size_t size; at < end && (size = size_of((const void *)at)); at += size)
        array_push(&subset.all, (const void *)at);
    subset.new_ids = alloc_zeroed(subset.all.count * sizeof(u32));
    buffer_add(&subset.types, &pointer, sizeof(pointer));
    buffer_add_byte(&subset.texts, 0);
    if (at == end)
        choose_by_name(&subset, wanted);
    for (size_t i = 0; i < subset.chosen.count; i++)
        copy_type(&subset, subset.all.items[subset.chosen.items[i]]);

    struct btf_header header = {.magic = BTF_MAGIC,
                                .version = BTF_VERSION,
                                .hdr_len = sizeof(header),
                                .type_len = subset.types.size,
                                .str_off = subset.types.size,
                                .str_len = subset.texts.size};
    int error = at == end ? 0 : -ENOTSUP;

    if (write(fd, &header, sizeof(header)) < 0 ||
        write(fd, subset.types.data, subset.types.size) < 0 ||
        write(fd, subset.texts.data, subset.texts.size) < 0)
        error = -errno;
    buffer_free(&subset.types);
    buffer_free(&subset.texts);
    array_free(&subset.all);
    array_free(&subset.chosen);
    free(subset.new_ids);
    return error;
}

/* The file can be mapped from Linux 6.16, which spares copying it. */
int kernel_types_write(int fd, const struct btf *wanted)
{
    SCOPED struct buffer copy = {0};
    struct stat status;
    int source = open(BTF_PATH, O_RDONLY | O_CLOEXEC);

    if (source < 0 || fstat(source, &status))
        return -errno;

    void *mapped = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, source, 0);
    int error = mapped == MAP_FAILED ? buffer_read_file(&copy, BTF_PATH) : 0;

    close(source);
    error = error ?: write_subset(fd, (void *)copy.data ?: mapped, wanted);
    if (mapped != MAP_FAILED)
        munmap(mapped, status.st_size);
    return error;
}
