#include "binary/usdt.h"

#include "base/reader.h"

#include <stdio.h>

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

/* Moves past a register's name, in any of its widths. */
static int take_register(const char **text)
{
    static const char *const names[] = {
        " rax eax ax al ",  " rdx edx dx dl ",  " rcx ecx cx cl ",  " rbx ebx bx bl ",
        " rsi esi si sil ", " rdi edi di dil ", " rbp ebp bp bpl ", " rsp esp sp spl ",
    };
    char word[8];

    if (**text != '%')
        return NO_REGISTER;

    size_t length = strcspn(++*text, ",) ");
    long number = **text == 'r' ? strtol(*text + 1, NULL, 10) : 0;

    snprintf(word, sizeof(word), " %.*s ", (int)MIN(length, 5), *text);
    *text += length;
    for (int i = 0; i < (int)COUNT_OF(names); i++)
        if (strstr(names[i], word))
            return i;
    return number >= 8 && number <= 15 ? (int)number : NO_REGISTER;
}

/* SIZE@ and then $CONSTANT, %REGISTER, or OFFSET(%BASE,%INDEX,SCALE). */
static bool parse_operand(const char *text, struct usdt_argument *argument)
{
    char *rest;
    long size = strtol(text, &rest, 10);

    *argument =
        (struct usdt_argument){(int)labs(size), size < 0, false, NO_REGISTER, NO_REGISTER, 1, 0};
    if (*rest != '@' || !size || labs(size) > 8)
        return false;
    text = rest + 1;
    if (*text == '%')
        return (argument->base = take_register(&text)) != NO_REGISTER;
    argument->value = strtoll(text + (*text == '$'), &rest, 0);
    if (*text == '$')
        return !*rest || *rest == ' ';
    if (*rest != '(')
        return false;
    text = rest + 1;
    argument->is_in_memory = true;
    if (*text != ',' && (argument->base = take_register(&text)) == NO_REGISTER)
        return false;
    if (*text == ',' && (text++, argument->index = take_register(&text)) == NO_REGISTER)
        return false;
    if (*text == ',')
        argument->scale = strtoul(text + 1, NULL, 10);
    return true;
}

const char *usdt_argument(const char *arguments, int number, struct usdt_argument *argument)
{
    for (arguments += strspn(arguments, " "); number && *arguments; number--) {
        arguments += strcspn(arguments, " ");
        arguments += strspn(arguments, " ");
    }
    if (!*arguments)
        return "the tracepoint has fewer arguments";
    return parse_operand(arguments, argument)
               ? NULL
               : "the compiler put it where the tracer cannot read it";
}
