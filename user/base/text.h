/* Text from the target may hold any bytes. These make it safe for where it goes. */
#pragma once

#include "base/buffer.h"

#include <stdarg.h>

#define REPLACEMENT_CHARACTER 0xfffd

/* Decodes one character and moves past it. A bad byte gives the replacement character. */
u32 text_next(const char **text);

/* Encodes as UTF-8. What UTF-8 or a C string cannot hold gives the replacement character. */
void text_add_character(struct buffer *out, u32 character);

/* From Latin-1, UTF-16 or UTF-32, by the size of a unit. */
void text_add_units(struct buffer *out, const void *bytes, size_t size, size_t unit);

void text_add_valid(struct buffer *out, const char *text);

/* Writes as \xNN or \uNNNN what would end a line or steer a terminal. */
void text_add_printable(struct buffer *out, const char *text);
void text_vprintf_printable(struct buffer *out, const char *format, va_list arguments);

/* A quoted JSON string that is also safe inside an HTML script element. */
void text_add_json(struct buffer *out, const char *text);

/* Printable text for an XML element or attribute. */
void text_add_xml(struct buffer *out, const char *text);

bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);
const char *text_base_name(const char *path);

/* These edit the text. The second also removes a pair of quotes around it. */
char *text_trim(char *text);
char *text_unquote(char *text);

/* How many letters, digits and underscores it starts with. */
size_t text_word_length(const char *text);
