/* A growing string on the heap. All zeros is empty. Once memory runs out it ignores appends, so only the end needs checking. */
#ifndef HL_BASE_TEXT_H
#define HL_BASE_TEXT_H

#include "base/memory.h"

#include <stdarg.h>

typedef struct hl_text {
    char *data; /* ends in a zero byte; NULL while empty */
    size_t length, capacity;
    bool failed;
} hl_text;

void hl_text_append(hl_text *text, const void *bytes, size_t length);
void hl_text_add(hl_text *text, const char *string);
void hl_text_format(hl_text *text, const char *format, ...) HL_PRINTF(2, 3);
void hl_text_vformat(hl_text *text, const char *format, va_list arguments) HL_PRINTF(2, 0);
/* Hands over the string for hl_free, and leaves `text` empty. NULL if memory ran out. */
char *hl_text_take(hl_text *text);
void hl_text_release(hl_text *text);

#endif
