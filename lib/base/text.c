#include "base/text.h"

#include <stdio.h>
#include <string.h>

static bool reserve(hl_text *text, size_t more) {
    if (text->failed) return false;
    size_t needed = text->length + more + 1;
    if (needed <= text->capacity) return true;
    size_t capacity = needed < 128 ? 256 : 2 * needed;
    char *data = hl_realloc(text->data, capacity);
    if (!data) {
        text->failed = true;
        return false;
    }
    text->data = data;
    text->capacity = capacity;
    return true;
}

void hl_text_append(hl_text *text, const void *bytes, size_t length) {
    if (!reserve(text, length)) return;
    if (length) memcpy(text->data + text->length, bytes, length);
    text->length += length;
    text->data[text->length] = 0;
}

void hl_text_add(hl_text *text, const char *string) { hl_text_append(text, string, strlen(string)); }

void hl_text_vformat(hl_text *text, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    if (length < 0) text->failed = true;
    if (!reserve(text, (size_t)length)) return;
    (void)vsnprintf(text->data + text->length, (size_t)length + 1, format, arguments);
    text->length += (size_t)length;
}

void hl_text_format(hl_text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    hl_text_vformat(text, format, arguments);
    va_end(arguments);
}

char *hl_text_take(hl_text *text) {
    hl_text_append(text, "", 0);
    char *data = text->failed ? NULL : text->data;
    if (!data) hl_free(text->data);
    *text = (hl_text){0};
    return data;
}

void hl_text_release(hl_text *text) {
    hl_free(text->data);
    *text = (hl_text){0};
}
