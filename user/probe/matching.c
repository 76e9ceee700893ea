#include "probe/matching.h"

static bool names_file(const struct matcher *matcher, size_t index, const struct file *file)
{
    const char *binary = matcher->planner->spec->sections.items[index].settings[KEY_BINARY].text;

    return binary && (file == matcher->guesses[index] || library_name_matches(binary, file->path));
}

void matcher_list_mapped(const struct process *process, struct file_list *files)
{
    if (process->program)
        array_push(&files->all, process->program);
    array_for_each (module, &process->modules)
        if (module->file && module->file != process->program &&
            (!files->all.count || files->all.items[files->all.count - 1] != module->file))
            array_push(&files->all, module->file);
}

void matcher_add_guesses(struct matcher *matcher, const struct process *process,
                         const struct file *program, struct file_list *files)
{
    const struct probe_spec *spec = matcher->planner->spec;

    for (size_t index = 0; index < spec->sections.count; index++) {
        const char *binary = spec->sections.items[index].settings[KEY_BINARY].text;
        bool is_listed = false;

        array_for_each (file, &files->all)
            is_listed |= names_file(matcher, index, *file);
        if (binary && !is_listed &&
            (matcher->guesses[index] =
                 library_find(matcher->planner->files, process, program, binary, spec->path)))
            array_push(&files->all, matcher->guesses[index]);
    }
}

section_set matcher_sections_for(const struct matcher *matcher, const struct file *file,
                                 bool is_program)
{
    const struct probe_spec *spec = matcher->planner->spec;
    section_set wanted = 0;

    for (size_t index = 0; index < spec->sections.count; index++) {
        const struct section *section = &spec->sections.items[index];
        bool is_anywhere =
            section->kind == SECTION_JUMP || section->kind == SECTION_ALLOCATOR ||
            (section_is_of_runtime(section) && file->interpreters[section->runtime]) ||
            (section->kind == SECTION_FUNCTION && section->points.items[0].kind == POINT_SYMBOL);

        if (section_is_of_runtime(section) && !is_anywhere)
            continue;
        if (section->settings[KEY_BINARY].text ? names_file(matcher, index, file)
                                               : is_program || is_anywhere)
            wanted |= 1ULL << index;
    }
    return file->key == VDSO_FILE_KEY ? 0 : wanted;
}

bool matcher_report_missing(const struct matcher *matcher, const struct file_list *files,
                            section_set missing)
{
    const struct probe_spec *spec = matcher->planner->spec;

    for (size_t index = 0; index < spec->sections.count; index++) {
        array_for_each (file, &files->all) {
            if ((missing >> index & 1) && names_file(matcher, index, *file)) {
                planner_explain_missing(matcher->planner, &spec->sections.items[index], file, 1);
                return true;
            }
        }
    }
    return false;
}
