#include "run/heap_objects.h"

#include "base/log.h"
#include "probe/matching.h"

static bool has_variable(const struct process *process, const char *assignment)
{
    size_t name_length = strcspn(assignment, "=");
    SCOPED char *name = alloc_printf("%.*s", (int)name_length, assignment);
    SCOPED char *value = process_getenv(process, name);

    return value && strcmp(value, assignment + name_length + 1) == 0;
}

static bool prepare_file(struct targets *targets, const struct process *process,
                         const struct file *file, enum runtime_id runtime)
{
    const struct interpreter *interpreter = file->interpreters[runtime];
    const struct allocator *allocator = runtimes[runtime]->allocator;
    const char *refusal = interpreter && allocator && allocator->refusal
                              ? allocator->refusal(file->elf, file->debug.separate)
                              : NULL;
    const char *bypass = refusal && allocator->bypass ? allocator->bypass(interpreter) : NULL;

    if (!refusal || (bypass && has_variable(process, bypass)))
        return true;
    if (bypass && targets->is_command) {
        log_info("probes would miss this %s's objects, as %s; it runs with %s instead",
                 interpreter->version, refusal, bypass);
        targets->command.variable = bypass;
        return true;
    }
    log_error("probes would miss this %s's objects, as %s; %s%s%suse -e rss", interpreter->version,
              refusal, bypass ? "start it with " : "", bypass ?: "", bypass ? ", or " : "");
    return false;
}

bool heap_objects_prepare(struct targets *targets, const struct processes *processes)
{
    bool is_possible = true, has_interpreter = false;

    table_for_each (const struct process, process, &processes->by_image) {
        SCOPED struct file_list files = {0};

        matcher_list_mapped(process, &files);
        if (targets->program) {
            array_push(&files.all, targets->program);
            library_add_dependencies(processes->files, process, &files);
        }
        array_for_each (file, &files.all) {
            for (int runtime = 0; runtime < RUNTIME_COUNT && is_possible; runtime++) {
                has_interpreter |= (*file)->interpreters[runtime] && runtimes[runtime]->allocator;
                is_possible = prepare_file(targets, process, *file, runtime);
            }
        }
    }
    if (!has_interpreter)
        log_warning("--heap-objects found no interpreter in the target; one that starts later is "
                    "probed only if its build allows");
    return is_possible;
}
