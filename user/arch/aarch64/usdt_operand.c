/* A tracepoint tells where its arguments are in the syntax of the assembler. */
#include "binary/usdt.h"

#include "arch.h"

#include <ctype.h>

/* Moves past a register's name, in either of its widths, and past a comma after it. */
static int take_register(const char **text)
{
    char *rest = (char *)*text + 2;
    long number = REGISTER_SP;

    if (strncmp(*text, "sp", 2) != 0) {
        if ((**text != 'x' && **text != 'w') || !isdigit((u8)(*text)[1]))
            return NO_REGISTER;
        number = strtol(*text + 1, &rest, 10);
    }
    *text = rest + strspn(rest, *rest == ',' ? ", " : "");
    return number < REGISTER_COUNT ? (int)number : NO_REGISTER;
}

/* SIZE@ and then a constant, a register, [BASE, OFFSET] or [BASE, INDEX]. */
bool usdt_parse_operand(const char *text, struct usdt_argument *argument)
{
    char *rest;
    long size = strtol(text, &rest, 10);

    *argument =
        (struct usdt_argument){(int)labs(size), size < 0, false, NO_REGISTER, NO_REGISTER, 1, 0};
    if (*rest != '@' || !size || labs(size) > 8)
        return false;
    text = rest + 1;
    argument->is_in_memory = *text == '[';
    text += argument->is_in_memory;
    argument->base = take_register(&text);
    if (!argument->is_in_memory && argument->base != NO_REGISTER)
        return true;
    if (argument->is_in_memory) {
        argument->index = take_register(&text);
        if (argument->base == NO_REGISTER)
            return false;
    }
    argument->value = strtoll(text + (*text == '#'), &rest, 0);
    return argument->is_in_memory ? *rest == ']' : rest > text && (!*rest || *rest == ' ');
}
