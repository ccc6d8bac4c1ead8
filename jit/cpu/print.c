/* The device's vprintf, for the formats that the lowering writes: "%lld", "%llu", "%0Nllx" and "%.Ng", each of 8 bytes. */
#include "cpu/machine.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_OUTPUT_BYTES = 16 << 20 };

static void print_float(hl_text *output, int digits, uint64_t bits) {
    char text[64];
    (void)snprintf(text, sizeof text, "%.*g", digits, haul_float_from_bits(HAUL_F64, bits));
    /* Whatever the locale puts among the digits is its decimal point. */
    size_t whole = strspn(text, "-0123456789"),
           point = whole && text[whole - 1] != '-' ? strcspn(text + whole, "0123456789e") : 0;
    hl_text_format(output, "%.*s%s%s", (int)whole, text, point ? "." : "", text + whole + point);
}

/* Prints the conversion that follows a '%', and returns what follows that. */
static const char *print_number(hl_text *output, const char *format, uint64_t bits) {
    int digits = (int)strtol(format + (*format == '.'), NULL, 10);
    format += strspn(format, ".0123456789l");
    if (*format == 'g') print_float(output, digits, bits);
    else if (*format == 'd') hl_text_format(output, "%lld", (long long)bits);
    else if (*format == 'u') hl_text_format(output, "%llu", (unsigned long long)bits);
    else hl_text_format(output, "%0*llx", digits, (unsigned long long)bits);
    return format + 1;
}

void hl_print(hl_thread *t, const hl_point *p, uint64_t *frame) {
    hl_text *output = &t->cluster->run->output;
    frame[p->results] = 0;
    if (output->length >= MAX_OUTPUT_BYTES) return;
    const uint64_t *numbers = (const void *)hl_host(frame[1]);
    for (const char *format = hl_host(frame[0]); *format;) {
        bool escapes = format[0] == '%' && format[1] == '%';
        size_t plain = escapes ? 1 : strcspn(format, "%");
        hl_text_append(output, format, plain);
        format = plain ? format + plain + escapes : print_number(output, format + 1, *numbers++);
    }
    if (output->length >= MAX_OUTPUT_BYTES) hl_text_add(output, "(the output stops here, at 16 MiB)\n");
}
