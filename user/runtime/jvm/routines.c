/* HotSpot's list of the stubs that it generates at its start, which has their names. */
#include "runtime/jvm/jvm.h"

#include <strings.h>

#define MAX_ROUTINES 4096
#define MAX_NAME 64
#define MAX_VARIABLES_SIZE (16 << 20)
#define MALLOC_ALIGNMENT 16

static bool is_constant(const struct loaded_file *file, u64 address)
{
    return address && elf_file_span_at(file->elf, address - file->bias).data;
}

/* The JVM's tables do not have the list, and not every build has symbols. But only one variable
 * points at something that is shaped like its items. */
u64 jvm_find_routines(const struct memory *memory, const struct loaded_file *file,
                      const struct hotspot_config *config)
{
    SCOPED struct buffer words = {0};
    struct jvm_routine routine;
    u64 first = 0;

    array_for_each (segment, &file->elf->segments) {
        if (segment->p_type != PT_LOAD || segment->p_memsz <= segment->p_filesz || first)
            continue;
        first = (file->bias + segment->p_vaddr + segment->p_filesz) & -sizeof(u64);
        memory_append(memory, first, MIN(segment->p_memsz - segment->p_filesz, MAX_VARIABLES_SIZE),
                      &words);
    }
    for (struct reader all = reader_over(words.data, words.size); reader_left(&all) >= 8;) {
        u64 variable = first + words.size - reader_left(&all), word = reader_unsigned(&all, 8);

        if (word > UINT16_MAX && word < POINTER_LIMIT && word % MALLOC_ALIGNMENT == 0 &&
            word - config->code_start >= config->code_size &&
            word - config->objects.heap_start >= config->objects.heap_size &&
            memory_read(&(struct memory){.tid = memory->tid}, word, &routine, sizeof(routine)) &&
            routine.start - config->code_start < config->code_size &&
            (!routine.end || routine.end - routine.start < config->code_size) &&
            is_constant(file, routine.group) && is_constant(file, routine.name))
            return variable;
    }
    return 0;
}

bool jvm_find_routine(struct java java, const char *name, u64 address, struct jvm_routine *found)
{
    found->next = java.jvm->routines ? memory_word(java.memory, java.jvm->routines) : 0;
    for (int count = 0; count < MAX_ROUTINES && found->next &&
                        memory_read(java.memory, found->next, found, sizeof(*found));
         count++) {
        SCOPED struct buffer own = {0};

        if (name ? memory_append_text(java.memory, found->name, MAX_NAME, &own) &&
                       !strcasecmp(buffer_text(&own), name)
                 : address >= found->start && address < found->end)
            return true;
    }
    return false;
}
