#include "binary/usdt.h"

#include "base/reader.h"

#define NT_STAPSDT 3

void usdts_read(struct usdts *usdts, const struct elf_file *file)
{
    struct elf_span section = elf_file_section(file, ".note.stapsdt");
    struct elf_span base = elf_file_section(file, ".stapsdt.base");
    struct reader notes = reader_over(section.data, section.size);
    struct elf_note note;

    *usdts = (struct usdts){0};
    while (elf_next_note(&notes, &note)) {
        struct usdt point = {.address = reader_unsigned(&note.content, 8)};
        u64 linked_base = reader_unsigned(&note.content, 8);

        /* Prelinking moves the code, and leaves the note. */
        point.address += base.data && linked_base ? base.address - linked_base : 0;
        point.semaphore = reader_unsigned(&note.content, 8);
        point.provider = reader_text(&note.content);
        point.name = reader_text(&note.content);
        point.arguments = reader_text(&note.content);
        if (note.type == NT_STAPSDT && strcmp(note.owner, "stapsdt") == 0 && !note.content.failed)
            array_push(&usdts->points, point);
    }
}

const char *usdt_argument(const char *arguments, int number, struct usdt_argument *argument)
{
    for (arguments += strspn(arguments, " "); number && *arguments; number--) {
        /* An address in brackets can hold spaces. */
        arguments += strcspn(arguments, " [");
        arguments += strcspn(arguments, *arguments == '[' ? "]" : " ");
        arguments += strspn(arguments, "] ");
    }
    if (!*arguments)
        return "the tracepoint has fewer arguments";
    return usdt_parse_operand(arguments, argument)
               ? NULL
               : "the compiler put it where the tracer cannot read it";
}
