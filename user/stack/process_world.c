#include "stack/process_world.h"

#include "kernel/wall.h"
#include "model/attachments.h"

/* These walks hold up no target, and each of their reads may be a system call. */
#define PATIENCE 100

struct code_mapping code_mapping_of(const struct mapping *mapping, const struct file *file)
{
    bool is_special = strcmp(mapping->path, "[uprobes]") == 0;
    struct code_mapping code = {{mapping->start, mapping->end, mapping->offset,
                                 file ? file->key : 0,
                                 .flags = AREA_EXECUTE | (is_special ? AREA_SPECIAL : 0) |
                                          (mapping->is_shared ? AREA_SHARED : 0)},
                                .file_is_known = true};

    if (file) {
        code.file.runtimes = file->readable_runtimes;
        file_note_generated_code(file, &code.file);
    }
    return code;
}

static bool read_memory(void *context, u64 address, void *to, size_t size)
{
    return memory_read(&((struct process_world *)context)->memory, address, to, size);
}

/* A file that cannot be read is unwound by frame pointer, as code with no file is. */
static bool find_module(void *context, u64 address, struct code_mapping *found)
{
    const struct module *module =
        process_module_at(((struct process_world *)context)->process, address);

    if (!module || (module->file && module->file->is_pending))
        return false;
    *found = code_mapping_of(&module->mapping, module->file);
    return true;
}

static const struct unwind_rule *find_rule(void *context, u64 file_key, u32 offset)
{
    return files_rule(((struct process_world *)context)->files, file_key, offset);
}

static const struct runtime_config *find_config(void *context, enum runtime_id runtime)
{
    return process_walker_config(((struct process_world *)context)->process, runtime);
}

static void send_function(void *context, const void *record, size_t size)
{
    const struct process_world *world = context;

    world->handle(world->context, record, size);
}

static bool read_probe_table(void *context, enum probe_table table, const void *key, void *value)
{
    return kernel_read_probe_table(((struct process_world *)context)->files->kernel, table, key,
                                   value);
}

void process_world_init(struct process_world *world, struct files *files, kernel_record_fn *handle,
                        void *context)
{
    *world = (struct process_world){
        {world, kernel_settings(files->kernel), read_memory, find_module, find_rule, find_config,
         send_function, kernel_probe_control(files->kernel), read_probe_table},
        files,
        .handle = handle,
        .context = context,
    };
    world->world.settings.max_walk_ns *= PATIENCE;
}
