/* What the parts of the user half share. include/runtime/v8.h says how V8's words are to be read.
 */
#pragma once

#include "runtime/runtime.h"
#include "runtime/v8.h"

#define V8_MAX_NAME 1024
#define V8_MAX_TABLE_SIZE (16 << 20)

/* What Node does not export, for one version of V8. */
struct v8_layout {
    u16 node, major, minor;
    u16 thread_top_rank; /* among an isolate's pointers to itself */
    u16 top_state;
    u16 heap_isolate;
    u16 heap_state, heap_compactions;
    u16 heap_semispace_limit, heap_old_limit;
    u16 heap_limits; /* if not 0, the old generation's limit is in the record that this points to */
    u16 heap_spaces;
    const char *spaces; /* an enum v8_space for each */
    u16 space_pages, paged_size, large_size;
    u16 to_space, from_space, young_size;
    u16 page_start, page_end, page_next;
    u16 code_deoptimization; /* its table of positions follows */
    u16 code_flags, code_size;
    u16 regexp_kind;
    u16 bytecode_positions, bytecode_constants;
    u16 literals_index, shared_index; /* in the data for deoptimisation */
    u16 scope_variables;              /* the index of the first */
    u16 script_url;
    u16 safepoints_header;
    /* A digit for each operation of a translation. Null if Maglev is not built in. */
    const char *operand_counts;
};

enum v8_space {
    SPACE_UNUSED = '-', /* or it is shared with other isolates */
    SPACE_YOUNG = 'y',
    SPACE_PAGED = 'p',
    SPACE_LARGE = 'l',
    SPACE_CODE = 'c',
    SPACE_LARGE_CODE = 'k',
};

/* What Node exports about its V8, as v8dbg_ symbols. */
struct v8_constants {
    u32 function_shared, shared_name, shared_script, shared_flags, bytecode_start, regexp_source;
    u32 baseline_kind, code_header;
    u32 list_type, positions_type, script_type, shared_type, scope_type, bytecode_type, code_type,
        code_header_type, regexp_type, debug_type;

    /* For a walk of the objects. */
    u32 function_context, symbol_name, buffer_size;
    u32 descriptors_start, descriptors_mask, descriptors_shift, is_no_field_mask;
    u32 first_context_type, last_context_type, first_receiver_type, function_type, map_type,
        array_type, bytes_type, doubles_type, properties_type, literal_type, number_type,
        oddball_type, feedback_type, cell_type, global_type, buffer_type, weak_ref_type;
};

/* Addresses are as linked. */
struct node {
    struct interpreter interpreter;
    const struct v8_layout *layout;
    struct v8_constants constants;
    u64 platform;
    u64 builtin_names;
    u32 bytecode_count;
    u8 bytecode_sizes[3][256]; /* by the width of the operands */
};

/* In an instance's notes. */
struct node_process {
    u64 builtin_names;
    u64 attach_time; /* tells its scripts from those of another process */
    u32 isolate_heap;
    u32 isolate_entries;
    u32 builtin_count;
};

/* One process, to read from. */
struct v8 {
    const struct node *node;
    const struct v8_layout *layout;
    const struct v8_config *config;
    const struct node_process *process;
    const struct memory *memory;
};

struct node_isolate {
    u64 address;
    u64 worker; /* the address of its word that has the isolate; 0 for the main one */
    u64 serial;
};

struct node_isolates {
    ARRAY(struct node_isolate) all;
};

static inline struct v8 v8_of(const struct runtime_instance *instance, const struct memory *memory)
{
    const struct node *node = (const struct node *)instance->interpreter;

    return (struct v8){node, node->layout, (const struct v8_config *)instance->config.words,
                       (const struct node_process *)instance->notes, memory};
}

/* Null past the last. */
const struct v8_layout *v8_layout_at(size_t index);

struct interpreter *node_detect(const struct elf_file *file, const struct unwind_table *table);
enum attach_result node_attach(struct runtime_instance *instance, const struct memory *memory,
                               const struct loaded_files *files);

struct node_isolates node_list_isolates(struct v8 v8);
bool node_read_worker_name(struct v8 v8, u64 worker, struct buffer *name);
void node_read_statistics(struct runtime_instance *instance, const struct memory *memory,
                          const struct reading_sink *sink);
void node_name_regions(const struct runtime_instance *instance, const struct memory *memory,
                       const struct region_sink *sink);

/* Finds where the file has the names of the builtins, and the sizes of the bytecodes. */
void v8_find_tables(struct node *node, const struct elf_file *file);
bool v8_read_builtin(struct v8 v8, u64 offset, struct script_function *function);

/* `facts` are a function record's. */
bool v8_read_compiled(struct v8 v8, const u64 *facts, u64 address, bool is_return,
                      struct script_function *function);
