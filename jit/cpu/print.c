/* The device's vprintf, for the formats that the lowering writes. */
#include "cpu/machine.h"

#include <stdio.h>
#include <string.h>

enum { MAX_OUTPUT_BYTES = 16 << 20 };

/* Arguments lie in order, each aligned to its size. */
static uint64_t next_argument(const char *arguments, size_t *at, size_t bytes) {
    uint64_t bits = 0;
    *at = (size_t)hl_round_up((int64_t)*at, (int64_t)bytes) + bytes;
    memcpy(&bits, arguments + *at - bytes, bytes);
    return bits;
}

static void print_float(hl_text *output, char conversion, int precision, uint64_t bits) {
    char text[512];
    double value = haul_float_from_bits(HAUL_F64, bits);
    (void)snprintf(text, sizeof text, conversion == 'f' ? "%.*f" : conversion == 'e' ? "%.*e" : "%.*g", precision, value);
    /* Whatever the locale puts among the digits is its decimal point. */
    size_t whole = strspn(text, "-0123456789"),
           point = whole && text[whole - 1] != '-' ? strcspn(text + whole, "0123456789e") : 0;
    hl_text_format(output, "%.*s%s%s", (int)whole, text, point ? "." : "", text + whole + point);
}

/* Prints the conversion that follows a '%', and returns what follows that. */
static const char *print_conversion(hl_text *output, const char *format, const char *arguments, size_t *at) {
    int precision = 6;
    if (*format == '.')
        for (precision = 0; *++format >= '0' && *format <= '9';) precision = 10 * precision + (*format - '0');
    size_t longs = strspn(format, "l"), bytes = longs ? 8 : 4;
    char conversion = format[longs];
    switch (conversion) {
    case 'd':
        hl_text_format(output, "%lld", (long long)hl_wrap(longs ? HAUL_I64 : HAUL_I32, next_argument(arguments, at, bytes)));
        break;
    case 'u': hl_text_format(output, "%llu", (unsigned long long)next_argument(arguments, at, bytes)); break;
    case 's': hl_text_add(output, hl_host(next_argument(arguments, at, 8))); break;
    case 'e':
    case 'f':
    case 'g': print_float(output, conversion, precision, next_argument(arguments, at, 8)); break;
    default: hl_text_append(output, &conversion, conversion != 0); break;
    }
    return format + longs + (conversion != 0);
}

void hl_print(hl_thread *t, const hl_point *p, uint64_t *frame) {
    hl_text *output = &t->cluster->run->output;
    frame[p->results] = 0;
    if (output->length >= MAX_OUTPUT_BYTES) return;
    size_t at = 0;
    for (const char *format = hl_host(frame[0]); *format;) {
        size_t plain = strcspn(format, "%");
        hl_text_append(output, format, plain);
        format = format[plain] ? print_conversion(output, format + plain + 1, hl_host(frame[1]), &at) : format + plain;
    }
    if (output->length >= MAX_OUTPUT_BYTES) hl_text_add(output, "(the output stops here, at 16 MiB)\n");
}
