#include "event/notes.h"

#include "base/log.h"
#include "base/units.h"

void notes_reset(struct notes *notes, struct table *earlier_counts)
{
    array_for_each (note, &notes->all)
        free(*note);
    array_free(&notes->all);
    notes->earlier_counts = earlier_counts;
}

void notes_add(struct notes *notes, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    array_push(&notes->all, alloc_vprintf(format, arguments));
    va_end(arguments);
}

u64 notes_new_part(const struct notes *notes, u64 count, const char *name)
{
    if (!notes->earlier_counts)
        return count;

    u64 *earlier = table_put(notes->earlier_counts, name, strlen(name), NULL);
    u64 added = count - MIN(count, *earlier);

    *earlier += added;
    return added;
}

void notes_number(struct notes *notes, u64 number, const char *noun, const char *what)
{
    if (number)
        notes_add(notes, "%s %s%s %s", units_count(number).text, noun, units_plural(number), what);
}

void notes_count(struct notes *notes, u64 count, const char *noun, const char *what)
{
    notes_number(notes, notes_new_part(notes, count, what), noun, what);
}

void notes_print(const struct notes *notes)
{
    array_for_each (note, &notes->all)
        log_info("  %s", *note);
}
