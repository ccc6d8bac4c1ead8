#include "pass/cells/homes.h"

#include "haul/tensor_memory.h"
#include "ir/rules.h"

bool hl_statement_has(const hl_op *statement, bool (*test)(const hl_op *op, const void *context), const void *context) {
    for (uint32_t i = 0; i < hl_region_count(statement); i++)
        HL_WALK (op, &statement->regions[i])
            if (test(op, context)) return true;
    return test(statement, context);
}

static bool jumps(const hl_op *op, const void *context) {
    (void)context;
    return hl_effects(op) & HL_IS_ENDS_REGION;
}

static bool uses(const hl_op *op, const void *root) { return hl_touches(op, root); }

bool hl_statement_jumps(const hl_op *statement) { return hl_statement_has(statement, jumps, NULL); }
bool hl_statement_uses(const hl_op *statement, const hl_op *root) { return hl_statement_has(statement, uses, root); }

void hl_set_columns(hl_op *memory, int64_t columns) {
    memory->attr[0] = HAUL_U32;
    memory->attr[1] = columns;
    memory->view = NULL;
    hl_check_tensor_memory_op(memory);
}

static hl_op *slot_of(hl_emitter *e, const hl_home *home) {
    return home->turn ? hl_convert(e, HAUL_I32, hl_binary_int(e, HL_AND, hl_get(e, home->turn), 1)) : hl_i32(e, 0);
}

hl_op *hl_first_staged(hl_emitter *e, const hl_home *home) {
    return hl_binary_int(e, HL_MUL, slot_of(e, home), home->columns / HL_SCALE_COPY_COLUMNS);
}

hl_op *hl_first_column(hl_emitter *e, const hl_home *home, hl_op *part) {
    hl_op *slot = slot_of(e, home);
    return hl_binary_int(e, HL_MUL, hl_binary(e, HL_ADD, hl_binary_int(e, HL_MUL, slot, home->parts), part), home->stride);
}

static hl_op *cells_of(hl_emitter *e, const hl_op *accumulator, int64_t part) {
    const hl_home *home = accumulator->home;
    hl_op *first = hl_first_column(e, home, hl_i32(e, part));
    return HL_VIEW(e, HL_REINTERPRET, accumulator->tile->element,
                   HL_VIEW(e, HL_SLICE, 1, home->memory, first, hl_i32(e, home->columns)));
}

static void copy_scales(hl_emitter *e, const hl_home *home) {
    hl_op *first = hl_first_column(e, home, hl_i32(e, 0));
    for (int64_t at = 0; at < home->columns; at += HL_SCALE_COPY_COLUMNS) {
        hl_op *column = hl_binary_int(e, HL_ADD, first, at),
              *to = HL_VIEW(e, HL_SLICE, 1, home->memory, column, hl_i32(e, HL_SCALE_COPY_COLUMNS));
        hl_op *from =
            HL_VIEW(e, HL_FIX, 0, home->staging, hl_binary_int(e, HL_ADD, hl_first_staged(e, home), at / HL_SCALE_COPY_COLUMNS));
        HL_EMIT(e, HL_COPY_TO_CELLS, HAUL_TOKEN, to, from)->marks = HL_MARK_PLACED | HL_MARK_OF_RING;
    }
}

static hl_op *stretch_of(hl_emitter *e, hl_op *view, int64_t dim, int64_t first, int64_t length) {
    return view->view->shape[dim] == length ? view : HL_VIEW(e, HL_SLICE, dim, view, hl_i32(e, first), hl_i32(e, length));
}

void hl_issue_part(const hl_unit *unit, hl_emitter *e, const hl_op *product, const hl_cloner *cloner, int64_t part) {
    int64_t rows = hl_min(product->args[0]->tile->shape.at[0], HL_CELL_LANES), first = hl_first_depth(product),
            depth = hl_depth_of(product);
    e->loc = product->loc;
    hl_op *args[6] = {cells_of(e, product->args[0], part)}, *left = product->args[1];
    if (hl_is_in_cells(left)) args[1] = cells_of(e, left, part);
    else args[1] = stretch_of(e, stretch_of(e, hl_copy_of(cloner, left), 0, part * rows, rows), 1, first, depth);
    args[2] = stretch_of(e, hl_copy_of(cloner, product->args[2]), 0, first, depth);
    args[3] = hl_adds_of(product) ? hl_copy_of(cloner, hl_adds_of(product))
                                  : hl_int(e->k, HAUL_BOOL, !(product->marks & HL_MARK_FRESH));
    for (uint32_t side = 0; side < 2 && hl_has_scales(product); side++) {
        copy_scales(e, product->args[3 + side]->home);
        args[4 + side] = cells_of(e, product->args[3 + side], part);
    }
    hl_op *issued = hl_emit(e, HL_TENSOR_MMA, HAUL_TOKEN, hl_has_scales(product) ? 6 : 4, args);
    issued->attr[0] = (rows < HL_CELL_LANES ? HAUL_TENSOR_64_ROWS : 0) | (unit->cells.is_paired ? HAUL_TENSOR_PAIRED : 0);
    issued->marks = HL_MARK_PLACED | HL_MARK_OF_RING;
}
