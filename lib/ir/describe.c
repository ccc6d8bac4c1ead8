/* Naming ops and lines in diagnostics. */
#include "ir/ir.h"

#include <string.h>

const char *hl_describe_loc(haul_kernel *k, hl_loc loc, hl_loc from) {
    if (!loc.line) return "an unknown line";
    if (strcmp(loc.file, from.file) == 0) return hl_arena_format(&k->arena, "line %u", loc.line);
    return hl_arena_format(&k->arena, "%s:%u", loc.file, loc.line);
}

const char *hl_describe(const hl_op *op) {
    hl_arena *arena = &op->kernel->arena;
    /* A view, place or read of a variable goes by the name of what it came from. */
    while (!op->name && op->argc && (op->code == HL_GET || (op->view && op->args[0]->view))) op = op->args[0];
    if (op->name) return hl_arena_format(arena, "'%s'", op->name);
    if (hl_is_const(op) && hl_is_bool(op->type)) return op->attr[0] ? "true" : "false";
    if (hl_is_const(op) && hl_is_integer(op->type))
        return hl_is_signed(op->type) ? hl_arena_format(arena, "%lld", (long long)op->attr[0])
                                      : hl_arena_format(arena, "%llu", (unsigned long long)op->attr[0]);
    if (hl_is_const(op)) return "a constant";
    if (!op->loc.line) return hl_arena_format(arena, "the %s", hl_op_name(op));
    return hl_arena_format(arena, "the %s of line %u", hl_op_name(op), op->loc.line);
}

void hl_reject(const hl_op *op, haul_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *message = hl_arena_vformat(&op->kernel->arena, format, arguments);
    va_end(arguments);
    op->kernel->blamed = op;
    hl_throw(op->kernel->arena.escape, status, op->loc, "%s: %s", hl_op_name(op), message);
}
