/* Keeps what it takes to name a file's frames later, and opens that when the time comes. */
#include "model/files.h"

#include "base/log.h"
#include "base/text.h"
#include "binary/debuginfod.h"

#include <fnmatch.h>

#define MAX_COPIED_FILE (4 << 20)
#define MAX_COPIED_IN_ALL (16 << 20)

/* A new key means a new time or size. After a mere `touch`, the build id is still there. */
static bool is_overwritten(const struct files *files, const struct file *file)
{
    return !elf_file_is_intact(file->elf) ||
           (!file->build_id[0] && file->key != VDSO_FILE_KEY && !file->place_in_archive &&
            kernel_file_key(files->kernel, file->elf->image) != file->key);
}

/* The DWARF of these takes longer to read than all the rest of a short run, and tells of code that
 * the user did not write. */
static bool is_platform(const struct file *file)
{
    const char *name = text_base_name(file->path);

    for (int runtime = 0; runtime < RUNTIME_COUNT; runtime++)
        if (file->interpreters[runtime] && runtimes[runtime]->own_files &&
            !fnmatch(runtimes[runtime]->own_files, name, FNM_EXTMATCH))
            return true;
    return text_starts_with(name, "libc.so") || text_starts_with(name, "ld-linux");
}

void files_open_names(const struct files *files, struct file *file)
{
    const struct elf_file *elf = file->copy ?: file->elf;

    if (elf && !file->copy && !file->is_overwritten && is_overwritten(files, file)) {
        file->is_overwritten = true;
        log_warning("%s was overwritten while recording; the frames of its earlier contents have "
                    "offsets in place of names",
                    file->path);
    }
    if (files->uses_debuginfod && elf && !file->was_fetched) {
        file->was_fetched = true;
        debug_files_fetch(&file->debug, elf, file->build_id, debuginfod_fetch, NULL);
    }
    file_names_open(&file->names, file->path, file->is_overwritten ? NULL : elf, &file->debug,
                    &file->unwind, files->reads_all_sources || !is_platform(file));
}

/* A plugin may be overwritten in place once it is unloaded, and its frames are named later. Package
 * managers replace files, and do not write into them. */
static void keep_copy(struct files *files, struct file *file)
{
    size_t size = file->elf->size;

    if (text_starts_with(file->path, "/usr/lib") || text_starts_with(file->path, "/usr/bin/") ||
        text_starts_with(file->path, "/lib") || size > MAX_COPIED_FILE ||
        files->copied_size + size > MAX_COPIED_IN_ALL || is_overwritten(files, file))
        return;
    file->copy = elf_file_copy(file->elf->image, size);
    files->copied_size += file->copy ? size : 0;
}

void files_mark_used(struct files *files, const struct walk *native)
{
    u64 last_key = 0;

    for (const struct frame *frame = native->frames; frame < native->frames + native->count;
         frame++) {
        struct file *file = frame->kind == FRAME_FILE && frame->object != last_key
                                ? files_find(files, last_key = frame->object)
                                : NULL;

        if (!file)
            continue;
        if (!file->has_frames && file->elf && file->key != VDSO_FILE_KEY)
            keep_copy(files, file);
        file->has_frames |= file->elf != NULL;
        file->idle_rounds = 0;
    }
}
