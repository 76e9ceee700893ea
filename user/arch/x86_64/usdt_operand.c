/* A tracepoint tells where its arguments are in the syntax of the assembler. */
#include "binary/usdt.h"

#include <stdio.h>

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
bool usdt_parse_operand(const char *text, struct usdt_argument *argument)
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
