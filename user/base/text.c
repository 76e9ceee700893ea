#include "base/text.h"

#include "base/reader.h"

#include <ctype.h>
#include <string.h>

static bool is_encodable(u32 character)
{
    return character && character <= 0x10ffff && (character < 0xd800 || character > 0xdfff);
}

static int encoded_length(u32 character)
{
    return 1 + (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
}

u32 text_next(const char **text)
{
    const u8 *bytes = (const u8 *)(*text)++;

    if (bytes[0] < 0x80)
        return bytes[0];
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return REPLACEMENT_CHARACTER;

    int length = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    u32 character = bytes[0] & (0x7f >> length);

    for (int i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return REPLACEMENT_CHARACTER;
        character = character << 6 | (bytes[i] & 0x3f);
    }
    if (!is_encodable(character) || encoded_length(character) != length)
        return REPLACEMENT_CHARACTER;
    *text += length - 1;
    return character;
}

void text_add_character(struct buffer *out, u32 character)
{
    if (!is_encodable(character))
        character = REPLACEMENT_CHARACTER;

    int rest = encoded_length(character) - 1;

    buffer_add_byte(out, rest ? (0xff80 >> rest) | (character >> (6 * rest)) : character);
    while (rest--)
        buffer_add_byte(out, 0x80 | ((character >> (6 * rest)) & 0x3f));
}

void text_add_units(struct buffer *out, const void *bytes, size_t size, size_t unit)
{
    struct reader units = reader_over(bytes, size - size % unit);

    while (reader_left(&units)) {
        u32 character = reader_unsigned(&units, unit);
        struct reader ahead = units;

        if (unit == 2 && character >> 10 == 0x36 && reader_unsigned(&ahead, 2) >> 10 == 0x37)
            character = 0x10000 + ((character & 1023) << 10 | (reader_unsigned(&units, 2) & 1023));
        text_add_character(out, character);
    }
}

void text_add_valid(struct buffer *out, const char *text)
{
    while (*text)
        text_add_character(out, text_next(&text));
}

static bool is_control(u32 character)
{
    return character < 0x20 || (character >= 0x7f && character < 0xa0);
}

/* Line and paragraph separators, and the marks that reorder text. */
static bool is_layout_control(u32 character)
{
    return (character >= 0x2028 && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

void text_add_printable(struct buffer *out, const char *text)
{
    while (*text) {
        u32 character = text_next(&text);

        if (is_control(character))
            buffer_printf(out, "\\x%02x", character);
        else if (is_layout_control(character))
            buffer_printf(out, "\\u%04x", character);
        else
            text_add_character(out, character);
    }
}

void text_vprintf_printable(struct buffer *out, const char *format, va_list arguments)
{
    SCOPED char *text = alloc_vprintf(format, arguments);

    text_add_printable(out, text);
}

void text_add_json(struct buffer *out, const char *text)
{
    buffer_add_byte(out, '"');
    while (*text) {
        u32 character = text_next(&text);

        if (is_control(character) || is_layout_control(character) ||
            (character < 0x80 && strchr("\"\\<>&", (int)character)))
            buffer_printf(out, "\\u%04x", character);
        else
            text_add_character(out, character);
    }
    buffer_add_byte(out, '"');
}

void text_add_xml(struct buffer *out, const char *text)
{
    SCOPED struct buffer printable = {0};

    text_add_printable(&printable, text);
    for (text = buffer_text(&printable); *text;) {
        u32 character = text_next(&text);

        if (character < 0x80 && strchr("\"'<>&", (int)character))
            buffer_printf(out, "&#%u;", character);
        else if (character == 0xfffe || character == 0xffff) /* XML has no way to write these */
            text_add_character(out, REPLACEMENT_CHARACTER);
        else
            text_add_character(out, character);
    }
}

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);

    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

const char *text_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

char *text_trim(char *text)
{
    size_t length = strlen(text);

    while (length && isspace((u8)text[length - 1]))
        text[--length] = '\0';
    while (isspace((u8)*text))
        text++;
    return text;
}

char *text_unquote(char *text)
{
    text = text_trim(text);

    char *closing = *text == '"' || *text == '\'' ? strchr(text + 1, *text) : NULL;

    if (!closing || closing[1])
        return text;
    *closing = '\0';
    return text_trim(text + 1);
}

size_t text_word_length(const char *text)
{
    size_t length = 0;

    while (isalnum((u8)text[length]) || text[length] == '_')
        length++;
    return length;
}
