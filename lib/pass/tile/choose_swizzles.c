/* Swizzles the tiles that would otherwise have bank conflicts: those that a matrix product reads or a tile value moves through,
 * and those whose rows step across the lanes of a warp. A layout that the user stated stays. */
#include "analysis/buffers.h"
#include "analysis/lanes.h"
#include "ir/rules.h"
#include "pass/tile/support.h"

typedef enum wish { NO_WISH, WANTS_SWIZZLE, MUST_BE_PLAIN } wish;

static bool steps_down_rows(hl_facts *facts, const hl_op *place) {
    int64_t stride;
    for (uint32_t d = 0; d < place->view->rank; d++)
        if ((int32_t)d != place->view->run_dim && hl_lane_stride(facts, place->args[1 + d], &stride) && stride) return true;
    return false;
}

static wish wish_of(hl_facts *facts, const hl_op *op, const hl_op *view) {
    switch (op->code) {
    case HL_MMA:
    case HL_TENSOR_MMA:
    case HL_COPY_TO_CELLS:
    case HL_READ_TILE:
    case HL_READ_TILE_OR:
    case HL_WRITE_TILE:
    case HL_LOAD_MATRICES:
    case HL_STORE_MATRICES: return WANTS_SWIZZLE;
    case HL_LOAD:
    case HL_STORE: return steps_down_rows(facts, view) ? WANTS_SWIZZLE : NO_WISH;
    case HL_AT:
    case HL_MAP:
    case HL_DIM:
    case HL_SLICE:
    case HL_FIX:
    case HL_TRANSPOSE:
    case HL_PEER:
    case HL_SEND:
    case HL_SEND_REDUCE:
    case HL_ATOMIC:
    case HL_ATOMIC_CAS:
    case HL_ATOMIC_LOAD:
    case HL_ATOMIC_STORE: return NO_WISH;
    case HL_RESHAPE: return hl_regroups_rows(op) ? NO_WISH : MUST_BE_PLAIN;
    case HL_LOAD_TILE:
    case HL_GATHER_TILE:
    case HL_STORE_TILE: return view->view->rank == 1 ? MUST_BE_PLAIN : NO_WISH;
    default: return MUST_BE_PLAIN; /* it sees the bytes as they lie */
    }
}

/* A tensor op of the user's settles the swizzle, and tile copies must know it before shared memory is laid out. */
static void adopt_users_swizzle(const hl_op *op, hl_array *array) {
    for (uint32_t i = 0; i < 2 && i < op->argc && !array->has_layout; i++) {
        if (op->args[i]->type != HAUL_PLACE || op->args[i]->view->space != HL_SPACE_TENSOR_MAP) continue;
        haul_swizzle swizzle = hl_declaration_of_map(op->args[i]->args[0])->box.options.swizzle;
        array->has_layout = swizzle != 0;
        if (swizzle) array->swizzle = swizzle;
    }
}

void hl_choose_swizzles(hl_unit *unit) {
    hl_facts facts = hl_unit_facts(unit);
    hl_buffers buffers = hl_find_buffers(unit->k, &unit->scratch);
    wish *wishes = HL_NEW(&unit->scratch, wish, buffers.list.count);
    HL_WALK (op, &unit->k->body)
        for (uint32_t i = 0; i < op->argc; i++) {
            const hl_buffer *buffer = hl_buffer_of(&buffers, op->args[i]);
            if (!buffer || !buffer->is_tile || buffer->root->view->space != HL_SPACE_SHARED) continue;
            adopt_users_swizzle(op, buffer->root->array);
            wishes[buffer->index] = (wish)hl_max(wishes[buffer->index], wish_of(&facts, op, op->args[i]));
        }
    for (uint32_t i = 0; i < buffers.list.count; i++) {
        hl_array *array = buffers.list.items[i]->root->array;
        if (wishes[i] == WANTS_SWIZZLE && !array->has_layout) hl_swizzle_rows(array);
    }
}
