#include "probe/library_search.h"

#include "arch.h"
#include "base/text.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#define SYSTEM_FOLDERS "/usr/local/lib:" MULTIARCH_FOLDERS ":/lib64:/usr/lib64:/lib:/usr/lib"
#define MAX_DEPENDENCIES 1024

bool library_name_matches(const char *binary, const char *path)
{
    const char *name = text_base_name(path);

    if (strchr(binary, '/'))
        return strcmp(binary, path) == 0;
    if (!text_starts_with(name, binary))
        return false;
    name += strlen(binary);
    return !*name || text_starts_with(name, ".so") ||
           ((*name == '.' || *name == '-') && isdigit((u8)name[1]));
}

static void add_folder_of(struct buffer *folders, const char *path)
{
    buffer_printf(folders, "%.*s", (int)(text_base_name(path) - path), path);
}

/* Visits the strings of one kind of entry in the dynamic section. */
static const char *next_dynamic_text(const struct file *file, size_t *at, s64 tag)
{
    struct elf_span entries = elf_file_section(file->elf, ".dynamic");
    struct elf_span names = elf_file_section(file->elf, ".dynstr");
    Elf64_Dyn entry;

    while (names.size && !names.data[names.size - 1] && *at + sizeof(entry) <= entries.size) {
        memcpy(&entry, entries.data + *at, sizeof(entry));
        *at += sizeof(entry);
        if ((entry.d_tag == tag || (tag == DT_RUNPATH && entry.d_tag == DT_RPATH)) &&
            entry.d_un.d_val < names.size)
            return (const char *)names.data + entry.d_un.d_val;
    }
    return NULL;
}

static void add_run_path(struct buffer *folders, const struct file *file)
{
    size_t at = 0;

    for (const char *text;
         file && file->elf && (text = next_dynamic_text(file, &at, DT_RUNPATH));) {
        while (*text) {
            size_t origin = text_starts_with(text, "$ORIGIN")     ? 7
                            : text_starts_with(text, "${ORIGIN}") ? 9
                                                                  : 0;

            if (origin)
                add_folder_of(folders, file->path);
            else
                buffer_add_byte(folders, *text);
            text += origin ? origin : 1;
        }
        buffer_add_byte(folders, ':');
    }
}

static void add_library_path(struct buffer *folders, const struct process *process,
                             const struct file *user)
{
    SCOPED char *variable = process_getenv(process, "LD_LIBRARY_PATH");

    buffer_printf(folders, "%s:", variable ?: "");
    add_run_path(folders, user);
    buffer_add_text(folders, SYSTEM_FOLDERS ":");
}

/* Frees `folders`. */
static const struct file *search(struct files *files, const struct process *process,
                                 struct buffer *folders, const char *name)
{
    pid_t tid = process_live_thread((pid_t)process->pid);
    char *rest = buffer_text(folders), link[64], current[PATH_MAX] = "";
    const struct file *found = *name == '/' ? files_preload(files, tid, name) : NULL;

    snprintf(link, sizeof(link), "/proc/%d/cwd", tid);
    if (readlink(link, current, sizeof(current) - 1) < 0)
        current[0] = '\0';
    for (char *folder; *name != '/' && !found && (folder = strsep(&rest, ":"));) {
        SCOPED char *path = alloc_printf("%s%s%s/%s", *folder == '/' ? "" : current,
                                         *folder == '/' ? "" : "/", folder, name);

        found = *folder ? files_preload(files, tid, path) : NULL;
    }
    buffer_free(folders);
    return found;
}

static void add_needed(struct files *files, const struct process *process, const struct file *user,
                       const char *name, struct file_list *list)
{
    struct buffer folders = {0};

    add_library_path(&folders, process, user);

    const struct file *found = search(files, process, &folders, name);

    array_for_each (known, &list->all)
        found = *known == found ? NULL : found;
    if (found)
        array_push(&list->all, found);
}

void library_add_dependencies(struct files *files, const struct process *process,
                              struct file_list *list)
{
    char *preloaded = process_getenv(process, "LD_PRELOAD"), *rest = preloaded;

    for (const char *name; (name = strsep(&rest, ": "));)
        if (*name)
            add_needed(files, process, NULL, name, list);
    free(preloaded);
    for (size_t i = 0; i < MIN(list->all.count, MAX_DEPENDENCIES); i++) {
        const struct file *user = list->all.items[i];
        size_t at = 0;

        for (const char *name;
             user && user->elf && (name = next_dynamic_text(user, &at, DT_NEEDED));)
            add_needed(files, process, user, name, list);
    }
}

const struct file *library_find(struct files *files, const struct process *process,
                                const struct file *program, const char *binary, const char *beside)
{
    SCOPED char *path = process_getenv(process, "PATH"),
                *probe_file = beside ? realpath(beside, NULL) : NULL;
    struct buffer folders = {0};

    if (!strchr(binary, '/'))
        add_library_path(&folders, process, program);
    buffer_add_text(&folders, ".:");
    add_folder_of(&folders, program ? program->path : "");
    buffer_add_byte(&folders, ':');
    add_folder_of(&folders, probe_file ?: "");
    buffer_printf(&folders, ":%s", path ?: "");
    return search(files, process, &folders, binary);
}
