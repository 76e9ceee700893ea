/* What BPF and the tracer tell each other about code: file keys, unwind tables, kernel symbols. */
#include "kernel/internal.h"

#include <errno.h>

int kernel_query(const struct bpf_program *program, void *query, size_t size)
{
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = query, .ctx_size_in = size);

    return bpf_prog_test_run_opts(bpf_program__fd(program), &run);
}

u64 kernel_file_key(const struct kernel *kernel, const void *address)
{
    struct file_query query = {.address = (u64)address};

    kernel_query(kernel->bpf->progs.query_file_key, &query, sizeof(query));
    return query.key;
}

void kernel_watch_perf_map(struct kernel *kernel, u64 image, const void *address)
{
    struct file_query query = {.address = (u64)address};

    kernel_query(kernel->bpf->progs.query_file_key, &query, sizeof(query));
    kernel_map_update(MAP_FD(kernel, perf_maps), &image, &query.inode);
}

char *kernel_symbol(const struct kernel *kernel, u64 address)
{
    struct symbol_query query = {.address = address};

    kernel_query(kernel->bpf->progs.query_kernel_symbol, &query, sizeof(query));
    query.name[sizeof(query.name) - 1] = '\0';
    return alloc_text(query.name);
}

int kernel_set_rule(struct kernel *kernel, u32 index, const struct unwind_rule *rule)
{
    return kernel_map_update(MAP_FD(kernel, unwind_rules), &index, rule);
}

static size_t nodes_for(size_t rows)
{
    return (rows + UNWIND_NODE_ROWS - 1) / UNWIND_NODE_ROWS;
}

/* Stores one level of the tree, and writes the rows of the level above to `parents`, which may
 * be `rows` itself. */
static int store_level(struct kernel *kernel, const struct unwind_row *rows, size_t count,
                       struct unwind_row *parents)
{
    for (size_t first = 0; first < count; first += UNWIND_NODE_ROWS) {
        struct unwind_node node;
        u32 id = ++kernel->last_node;

        for (size_t i = 0; i < UNWIND_NODE_ROWS; i++)
            node.rows[i] = rows[MIN(first + i, count - 1)];

        int error = kernel_map_update(MAP_FD(kernel, unwind_nodes), &id, &node);

        if (error)
            return error;
        *parents++ = (struct unwind_row){node.rows[0].offset, id};
    }
    return 0;
}

static int store_tree(struct kernel *kernel, const struct unwind_row *rows, size_t count,
                      struct file_state *file)
{
    size_t leaves = nodes_for(count);
    u16 depth = 0;
    int error;

    if (kernel->live_nodes + leaves + nodes_for(leaves) + 1 > MAX_UNWIND_NODES)
        return -ENOSPC;

    SCOPED struct unwind_row *parents = alloc_zeroed(leaves * sizeof(*parents));

    do {
        error = store_level(kernel, depth++ ? parents : rows, count, parents);
        count = nodes_for(count);
    } while (!error && count > 1);
    if (!error) {
        file->root_node = parents[0].value;
        file->depth = depth;
    }
    return error;
}

int kernel_add_file(struct kernel *kernel, u64 key, const struct unwind_row *rows, size_t count,
                    struct file_state file, struct kernel_file *added)
{
    u32 before = kernel->last_node;
    int tree_error = count ? store_tree(kernel, rows, count, &file) : 0;
    int error = kernel_map_update(MAP_FD(kernel, files), &key, &file);

    *added = (struct kernel_file){before + 1, kernel->last_node - before};
    kernel->live_nodes += added->node_count;
    return error ? error : tree_error;
}

void kernel_remove_file(struct kernel *kernel, u64 key, struct kernel_file added)
{
    bpf_map_delete_elem(MAP_FD(kernel, files), &key);
    kernel->bpf->bss->removed_files++;
    for (u32 id = added.first_node; id < added.first_node + added.node_count; id++)
        bpf_map_delete_elem(MAP_FD(kernel, unwind_nodes), &id);
    kernel->live_nodes -= added.node_count;
}
