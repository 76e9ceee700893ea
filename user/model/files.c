#include "model/files.h"

#include "base/log.h"
#include "base/text.h"
#include "binary/derived_rules.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#define VDSO_NAME "[vdso]"

/* Derived pieces share a BPF map with the files. Past this many, a walk that meets a new piece is
 * finished in user space. */
#define MAX_PIECES_IN_KERNEL (MAX_FILES / 4)

void files_init(struct files *files, struct kernel *kernel)
{
    *files = (struct files){
        .kernel = kernel, .by_key = TABLE_OF(struct file), .by_status = TABLE_OF(struct file *)};
    files->by_key.frees_singly = true;
}

static void close_file(struct file *file)
{
    file_names_close(&file->names);
    unwind_table_free(&file->unwind);
    table_for_each (struct derived_piece, piece, &file->derived)
        unwind_table_free(&piece->unwind);
    table_free(&file->derived);
    table_free(&file->checked_calls);
    debug_files_close(&file->debug);
    elf_file_close(file->elf);
    elf_file_close(file->copy);
    file->unwind = (struct unwind_table){0};
    file->debug = (struct debug_files){0};
    file->elf = file->copy = NULL;
}

static void free_file(struct file *file)
{
    close_file(file);
    file_names_free(&file->names);
    for (int runtime = 0; runtime < RUNTIME_COUNT; runtime++)
        free(file->interpreters[runtime]);
    free(file->path);
}

void files_free(struct files *files)
{
    files_finish_loads(files, true);
    for (EACH_ID(id, &files->by_key))
        free_file(table_value(&files->by_key, id));
    table_free(&files->by_key);
    table_free(&files->by_status);
    table_free(&files->rules.table);
}

void files_release(struct files *files, struct file *file)
{
    log_debug("letting go of %s", file->path);
    kernel_remove_file(files->kernel, file->key, file->in_kernel);
    for (EACH_ID(id, &file->derived)) {
        const struct derived_piece *piece = table_value(&file->derived, id);

        kernel_remove_file(files->kernel, *(const u64 *)table_key(&file->derived, id, NULL),
                           piece->in_kernel);
        files->pieces_in_kernel -= !!piece->in_kernel.node_count;
    }
    files->copied_size -= file->copy ? file->copy->size : 0;
    close_file(file);
    file->is_released = true;
    /* Its inode's number may now go to another file. */
    table_free(&files->by_status);
}

void files_forget(struct files *files, struct file *file)
{
    free_file(file);
    table_remove(&files->by_key, table_find(&files->by_key, &file->key, sizeof(file->key)));
}

struct file *files_find(const struct files *files, u64 key)
{
    struct file *file = table_get(&files->by_key, &key, sizeof(key));

    return file && !file->is_released ? file : NULL;
}

/* Tells the user what cannot be read. Returns a bit for each runtime whose stacks can be. */
static runtime_mask check_interpreters(struct file *file)
{
    runtime_mask readable = 0;

    for (int runtime = 0; runtime < RUNTIME_COUNT; runtime++) {
        const struct interpreter *interpreter = file->interpreters[runtime];

        for (size_t i = 0; interpreter && i < interpreter->code_count; i++) {
            u8 flag = interpreter->code[i].flag;
            struct code_range range = interpreter->code[i].range;

            if (flag >= FRAME_COLLECTOR) {
                file->phases_start = MIN(file->phases_start ?: UINT32_MAX, range.offset);
                file->phases_end = MAX(file->phases_end, range.offset + range.size);
            }
            log_debug("%s: %s at 0x%x, %u bytes", file->path,
                      flag == FRAME_EVALUATOR  ? "evaluator"
                      : flag == FRAME_DISPATCH ? "dispatch"
                      : flag == FRAME_COMPILER ? "compiler"
                                               : "collector",
                      range.offset, range.size);
        }
        if (interpreter && interpreter->refusal)
            log_warning("%s, in %s, %s; its stacks will have native frames only",
                        interpreter->version, file->path, interpreter->refusal);
        else if (interpreter)
            readable |= 1U << runtime;
        if (interpreter && interpreter->caveat)
            log_warning("%s, in %s, %s", interpreter->version, file->path, interpreter->caveat);
    }
    return readable;
}

static void give_table(struct files *files, u64 key, const struct unwind_table *table,
                       struct file_state state, struct kernel_file *added)
{
    for (; files->rules_in_kernel < table_count(&files->rules.table); files->rules_in_kernel++)
        kernel_set_rule(files->kernel, files->rules_in_kernel,
                        table_key(&files->rules.table, files->rules_in_kernel, NULL));
    if (kernel_add_file(files->kernel, key, table->rows.items, table->rows.count, state, added))
        files->without_room++;
}

void file_note_generated_code(const struct file *file, struct file_state *state)
{
    for (int runtime = 0; runtime < RUNTIME_COUNT; runtime++) {
        const struct interpreter *interpreter = file->interpreters[runtime];

        if (interpreter && interpreter->generated.size) {
            state->generated_offset = interpreter->generated.offset;
            state->generated_size = interpreter->generated.size;
        }
    }
}

static void give_to_kernel(struct files *files, struct file *file)
{
    file->readable_runtimes = check_interpreters(file);

    struct file_state state = {.runtimes = file->readable_runtimes,
                               .first_page = file->place_in_archive / SMALLEST_PAGE_SIZE};

    file_note_generated_code(file, &state);
    give_table(files, file->key, &file->unwind, state, &file->in_kernel);
    log_debug("%s: %zu unwind rows", file->path, file->unwind.rows.count);
}

const struct unwind_rule *files_rule(struct files *files, u64 key, u32 offset)
{
    static const struct unwind_table no_table;
    struct file *file = files_find(files, key);
    const struct unwind_rule *rule =
        unwind_table_rule(file ? &file->unwind : &no_table, &files->rules, offset);
    bool is_new;

    if (!file || rule->kind != RULE_UNDERIVED)
        return rule;
    key = derived_piece_key(key, offset);

    struct derived_piece *piece = table_put(&file->derived, &key, sizeof(key), &is_new);

    if (is_new && (file->copy || elf_file_is_intact(file->elf))) {
        derive_rules(&piece->unwind, file->copy ?: file->elf, &file->unwind, &files->rules,
                     offset / DERIVED_PIECE_SIZE);
        log_debug("%s: %zu rows derived around 0x%x", file->path, piece->unwind.rows.count, offset);
    }
    if (is_new && files->pieces_in_kernel < MAX_PIECES_IN_KERNEL) {
        give_table(files, key, &piece->unwind, (struct file_state){0}, &piece->in_kernel);
        files->pieces_in_kernel += !!piece->in_kernel.node_count;
    }
    return unwind_table_rule(&piece->unwind, &files->rules, offset);
}

void files_finish_loads(struct files *files, bool waits)
{
    for (struct file_load *load; (load = file_loader_next(&files->loader, waits));) {
        struct file *file = files_find(files, load->key);

        unwind_table_move_rules(&load->unwind, &load->rules, &files->rules);
        file->elf = load->elf;
        file->unwind = load->unwind;
        memcpy(file->interpreters, load->interpreters, sizeof(file->interpreters));
        file->is_pending = false;
        give_to_kernel(files, file);
    }
}

/* Unless `elf` is null, the file must then be queued with it. */
static struct file *add(struct files *files, u64 key, const char *path, struct elf_file *elf)
{
    struct file *file = table_put(&files->by_key, &key, sizeof(key), NULL);

    /* It may have been let go, and is now mapped again. */
    free_file(file);
    *file = (struct file){.key = key,
                          .path = alloc_text(path),
                          .is_pending = elf != NULL,
                          .derived = TABLE_OF(struct derived_piece)};
    if (elf)
        memcpy(file->build_id, elf->build_id, sizeof(file->build_id));
    else
        give_to_kernel(files, file);
    return file;
}

static struct file *queue(struct files *files, struct file *file, struct elf_file *elf)
{
    if (elf)
        array_push(&files->loader.queued,
                   {.key = file->key, .elf = elf, .debug = file->debug.separate});
    return file;
}

struct file *files_add_unreadable(struct files *files, u64 key, const char *path)
{
    log_warning("cannot read %s as an ELF file, or it is too large; its frames will have no names, "
                "and are unwound by frame pointer",
                path);
    return add(files, key, path, NULL);
}

/* All 64-bit processes get the same vDSO, so the tracer's own will do. */
static struct file *load_vdso(struct files *files)
{
    struct file *file = files_find(files, VDSO_FILE_KEY);
    const Elf64_Ehdr *header = (const void *)getauxval(AT_SYSINFO_EHDR);

    if (file || !header)
        return file;

    struct elf_file *elf =
        elf_file_copy(header, header->e_shoff + (u64)header->e_shnum * header->e_shentsize);

    return queue(files, add(files, VDSO_FILE_KEY, VDSO_NAME, elf), elf);
}

int files_note_error(struct files *files, int result)
{
    files->descriptor_shortages += result == -EMFILE || result == -ENFILE;
    return result;
}

static struct elf_file *open_found(struct files *files, int found, u64 code_offset)
{
    int fd = files_note_error(files, reopen_regular_file(found));

    if (fd < 0)
        return NULL;

    struct elf_file *elf = elf_file_open_around(fd, code_offset);

    close(fd);
    return elf;
}

struct debug_search {
    struct files *files;
    pid_t tid;
};

/* The host may have debug files that a container lacks. A match is checked either way. */
static struct elf_file *open_debug_file(void *context, const char *path)
{
    const struct debug_search *search = context;
    struct elf_file *elf = open_found(search->files, process_find_path(search->tid, path), 0);

    if (!elf && text_starts_with(path, "/usr/lib/debug/.build-id/"))
        elf = open_found(search->files, open(path, O_PATH | O_CLOEXEC), 0);
    return elf;
}

static struct file *load_found(struct files *files, pid_t tid, const char *path, int found,
                               u64 code_offset)
{
    struct elf_file *elf = open_found(files, found, code_offset);
    u64 key = elf ? kernel_file_key(files->kernel, elf->image) : 0;

    if (key && elf->place_in_archive)
        key = archive_member_key(key, code_offset);

    struct file *file = files_find(files, key);

    if (file)
        file->idle_rounds = 0;
    if (file || !key) {
        elf_file_close(elf);
        return file;
    }
    file = add(files, key, path, elf);
    file->place_in_archive = elf->place_in_archive;
    debug_files_find(&file->debug, elf, path, open_debug_file, &(struct debug_search){files, tid});
    return queue(files, file, elf);
}

struct file *files_load(struct files *files, pid_t tid, const struct mapping *mapping, int found)
{
    struct stat status;

    if (!mapping->inode && strcmp(mapping->path, VDSO_NAME) == 0)
        return load_vdso(files);
    if (files_note_error(files, found) < 0)
        return NULL;
    if (fstat(found, &status)) {
        close(found);
        return NULL;
    }

    /* Saves opening a file again for each process. */
    u64 identity[] = {status.st_dev,         status.st_ino,          status.st_size,
                      status.st_mtim.tv_sec, status.st_mtim.tv_nsec, mapping->offset};
    struct file **known = table_put(&files->by_status, identity, sizeof(identity), NULL);

    if (*known)
        close(found);
    else
        *known = load_found(files, tid, mapping->path, found, mapping->offset);
    if (*known)
        (*known)->idle_rounds = 0;
    return *known;
}

struct file *files_preload(struct files *files, pid_t tid, const char *path)
{
    struct file *file = load_found(files, tid, path, process_find_path(tid, path), 0);

    files_finish_loads(files, true);
    return file;
}
