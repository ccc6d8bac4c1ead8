/* Makes each access one instruction. It needs flattened views. Vectors are split as their alignment demands, and places in
 * swizzled arrays become the addresses that the hardware sees. */
#include "pass/legalize.h"

#include "analysis/lanes.h"

enum { SWIZZLE_LINE_BITS = 7, SWIZZLE_PIECE_BITS = 4, SWIZZLE_ROWS = 8 };

/* Parts a sum into the terms that are multiples of `period`, and the rest, which it returns. */
static hl_op *split_at(hl_legalizer *l, hl_emitter *e, hl_op *offset, int64_t period, hl_op **out_multiples) {
    hl_terms terms = hl_terms_of(offset);
    hl_op *low = hl_int(e->k, HAUL_I32, 0), *high = low;
    for (uint32_t i = 0; i < terms.count; i++) {
        hl_op *term = terms.items[i];
        if (hl_is_const(term)) {
            high = hl_binary_int(e, HL_ADD, high, term->attr[0] & -period);
            low = hl_binary_int(e, HL_ADD, low, term->attr[0] & (period - 1));
        } else if (hl_fact_of(&l->facts, term).zeros >= hl_trailing_zeros((uint64_t)period)) {
            high = hl_binary(e, HL_ADD, high, term);
        } else {
            low = hl_binary(e, HL_ADD, low, term);
        }
    }
    *out_multiples = high;
    return low;
}

/* The pattern repeats every 8 spans. Terms that are multiples of that stay outside it, where they can be immediates. */
static hl_op *swizzled(hl_legalizer *l, hl_emitter *e, hl_op *offset, int64_t span) {
    hl_op *high, *low = split_at(l, e, offset, SWIZZLE_ROWS * span, &high);
    hl_op *line = hl_binary_int(e, HL_SHR, low, SWIZZLE_LINE_BITS - SWIZZLE_PIECE_BITS);
    return hl_binary(e, HL_ADD, hl_binary(e, HL_XOR, low, hl_binary_int(e, HL_AND, line, span - (1 << SWIZZLE_PIECE_BITS))),
                     high);
}

hl_op *hl_physical(hl_legalizer *l, hl_emitter *e, hl_op *place, hl_op *bytes) {
    if (place->code != HL_OFFSET) return place;
    place = hl_advance(e, place, bytes);
    const hl_array *array = place->view->space == HL_SPACE_SHARED ? place->view->root->array : NULL;
    if (!array || !hl_swizzle_of(place)) return place;
    hl_op *offset = place->args[1];
    if (place->argc == 3) {
        hl_op *across, *within = split_at(l, e, place->args[2], array->swizzle, &across);
        int64_t shift = hl_trailing_zeros(array->swizzle);
        hl_op *panel = hl_binary(e, HL_ADD, hl_binary_int(e, HL_SHR, within, shift), hl_binary_int(e, HL_SHR, across, shift));
        offset = hl_binary(e, HL_ADD, offset, hl_binary_int(e, HL_AND, within, array->swizzle - 1));
        offset =
            hl_binary(e, HL_ADD, offset, hl_binary_int(e, HL_MUL, panel, array->panel_stride * haul_type_size(array->element)));
    }
    hl_op *physical = HL_EMIT(e, HL_OFFSET, HAUL_PLACE, place->args[0], swizzled(l, e, offset, array->swizzle));
    physical->view = place->view;
    return physical;
}

hl_op *hl_physical_at(hl_legalizer *l, hl_emitter *e, hl_op *place, int64_t bytes) {
    return hl_physical(l, e, place, hl_int(e->k, HAUL_I32, bytes));
}

uint32_t hl_piece_bytes(uint32_t limit, int64_t at, int64_t remaining) {
    uint32_t bytes = (uint32_t)hl_min(limit, HL_WIDEST_ACCESS);
    while (bytes > remaining || at % bytes) bytes /= 2;
    return bytes;
}

static bool suits_scalar_unit(hl_legalizer *l, const hl_op *place, uint32_t bytes) {
    const hl_op *root = place->view->root;
    return l->unit->target->info.vendor == HAUL_VENDOR_AMD && bytes >= 4 && root->code == HL_PARAM &&
           root->param->info.access == HAUL_READ && hl_fact_of(&l->facts, place).spread != HL_VARIES;
}

static hl_op *split_access(hl_legalizer *l, hl_emitter *e, hl_op *op) {
    hl_op *place = op->args[0], *stored = op->code == HL_STORE ? op->args[1] : NULL, *lanes[HAUL_MAX_LANES];
    haul_type type = stored ? stored->type : op->type;
    uint32_t size = haul_type_size(hl_scalar(type)), total = haul_type_size(type), alignment = hl_alignment_of(&l->facts, place);
    for (uint32_t at = 0, bytes; at < total; at += bytes) {
        bytes = hl_piece_bytes(alignment, at, total - at);
        uint32_t first = at / size, count = bytes / size;
        hl_op *where = hl_physical_at(l, e, place, at);
        if (stored) {
            for (uint32_t i = 0; bytes < total && i < count; i++) lanes[i] = hl_extract(e, stored, first + i);
            HL_EMIT(e, HL_STORE, HAUL_VOID, where, bytes < total ? hl_pack(e, lanes, count) : stored)->marks = op->marks;
            continue;
        }
        hl_op *piece = HL_EMIT(e, HL_LOAD, hl_vector(type, count), where);
        piece->attr[0] = count;
        piece->marks = op->marks | (suits_scalar_unit(l, place, bytes) ? HL_MARK_SCALAR : 0);
        if (bytes == total) return piece;
        for (uint32_t i = 0; i < count; i++) lanes[first + i] = hl_extract(e, piece, i);
    }
    if (alignment < hl_piece_bytes(HL_WIDEST_ACCESS, 0, total) && place->view->space != HL_SPACE_LOCAL &&
        !(op->marks & HL_MARK_PLACED))
        hl_note(l->unit, op->loc, (haul_note){.kind = HAUL_NOTE_REMARK, .slow = 1},
                "this %s of %s is split into pieces of %u bytes, all that is known of the alignment of %s", hl_op_name(op),
                hl_type_text(type).text, alignment, hl_describe(place->view->root));
    return stored ? NULL : hl_pack(e, lanes, hl_lanes(type));
}

static hl_op *visit(void *context, hl_emitter *e, hl_op *op) {
    hl_legalizer *l = context;
    switch (op->code) {
    case HL_LOAD:
    case HL_STORE: return split_access(l, e, op);
    case HL_COPY_ASYNC:
    case HL_COPY_MASKED:
    case HL_STORE_ASYNC: return hl_legalize_copy(l, e, op);
    case HL_GATHER:
    case HL_LDS_DMA_BUFFER: return hl_legalize_gather(l, e, op);
    case HL_BULK_LOAD:
    case HL_BULK_STORE:
    case HL_BULK_PREFETCH:
    case HL_TENSOR_LOAD:
    case HL_TENSOR_STORE:
    case HL_TENSOR_REDUCE:
    case HL_TENSOR_PREFETCH: return hl_legalize_bulk(l, e, op);
    case HL_FENCE_PROXY:
    case HL_FENCE_MBAR_INIT: return hl_target_has(l->unit->target, HL_HAS_BULK) ? op : NULL;
    default:
        for (uint32_t i = 0; i < op->argc; i++)
            if (op->args[i]->type == HAUL_PLACE) op->args[i] = hl_physical_at(l, e, op->args[i], 0);
        return op;
    }
}

void hl_legalize(hl_unit *unit) {
    hl_legalizer l = {unit, hl_unit_facts(unit)};
    hl_rewrite(unit->k, visit, &l);
}
