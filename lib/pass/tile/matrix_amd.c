/* Products on AMD: MFMA and WMMA. Each group of 16 lanes supplies some of the depth for 16 rows or columns. Which of it is haul's
 * choice, as long as both operands agree, so it is chosen to make loads wide, or to match the columns that an accumulator's lanes
 * hold. */
#include "pass/tile/matrix.h"
#include "target/matrix.h"

enum { WIDEST_RUN = 8, MOST_ELEMENTS = 16 };

/* One element of a fragment. */
typedef struct source {
    hl_op *vector;
    uint32_t lane;
} source;

typedef struct multiplier {
    const hl_product *p;
    uint32_t fragment; /* the elements that the instruction takes from a lane */
    uint32_t used;     /* those of them that are not padding */
    uint32_t groups;   /* of lanes that supply different parts of the depth */
    uint32_t chunk;    /* the elements that are loaded at a time, for one instruction or two */
    hl_op *lane_depth;
} multiplier;

/* The depth of the n-th element that a lane supplies, less the lane's own part. */
static int64_t depth_of(const multiplier *m, uint32_t n) {
    const hl_fragments *held = m->p->held;
    if (!held) return (int64_t)(n / m->chunk) * m->chunk * m->groups + n % m->chunk;
    if (held->unit != HL_MATRIX_WMMA_RDNA3) return hl_element_column(held, n / held->lanes, n % held->lanes);
    return hl_element_column(held, n / HL_MATRIX_SIDE, n % HL_MATRIX_SIDE / 2) + (int64_t)(n % 2) * held->interleave;
}

static hl_op *place_of(hl_emitter *e, const multiplier *m, hl_op *view, int32_t depth_dim, hl_op *outer, uint32_t n) {
    hl_op *depth = hl_binary_int(e, HL_ADD, m->lane_depth, depth_of(m, n));
    return depth_dim ? HL_VIEW(e, HL_AT, 0, view, outer, depth) : HL_VIEW(e, HL_AT, 0, view, depth, outer);
}

/* A chunk for one tile, in as few loads as the operand's order allows. */
static void load_along_depth(hl_emitter *e, const multiplier *m, hl_op *view, int32_t depth_dim, hl_op *outer, uint32_t first,
                             source *out) {
    for (uint32_t i = 0, run; i < m->chunk; i += run) {
        run = 1;
        while (view->view->run_dim == depth_dim && run < WIDEST_RUN && i + run < m->chunk &&
               depth_of(m, first + i + run) == depth_of(m, first + i) + run)
            run++;
        hl_op *vector = hl_emit_load(e, place_of(e, m, view, depth_dim, outer, first + i), run);
        for (uint32_t lane = 0; lane < run; lane++) out[i + lane] = (source){vector, lane};
    }
}

/* RDNA3's lanes each need the whole depth, and hold every other column, so they swap halves. */
static void take_held(hl_emitter *e, const multiplier *m, uint32_t down, uint32_t first, source *out) {
    const hl_fragments *held = m->p->held;
    bool swaps = held->unit == HL_MATRIX_WMMA_RDNA3;
    uint32_t each = swaps ? HL_MATRIX_SIDE : held->lanes;
    for (uint32_t i = 0; i < m->chunk; i += each) {
        hl_op *own = hl_convert(e, m->p->element, hl_get(e, held->variables[down * held->across + (first + i) / each])),
              *halves[2] = {own, own};
        if (swaps) {
            hl_op *other = hl_from_lane_xor(e, own, HL_MATRIX_SIDE),
                  *is_low = hl_binary_int(e, HL_EQ, hl_lane_column(e, held), 0);
            halves[0] = hl_select(e, is_low, own, other);
            halves[1] = hl_select(e, is_low, other, own);
        }
        for (uint32_t j = 0; j < each; j++) out[i + j] = swaps ? (source){halves[j % 2], j / 2} : (source){own, j};
    }
}

/* Whole dwords stay as they were loaded. */
static hl_op *assemble(hl_emitter *e, const multiplier *m, const source *elements) {
    hl_op *words[MOST_ELEMENTS / 2];
    for (uint32_t i = 0; i < m->fragment; i += 2) {
        const source *low = &elements[i], *high = low + 1;
        if (i >= m->used) {
            words[i / 2] = hl_int(e->k, HAUL_U32, 0);
        } else if (low->vector == high->vector && low->lane % 2 == 0 && high->lane == low->lane + 1 &&
                   hl_lanes(low->vector->type) % 2 == 0) {
            words[i / 2] =
                hl_extract(e, hl_bitcast(e, hl_vector(HAUL_U32, hl_lanes(low->vector->type) / 2), low->vector), low->lane / 2);
        } else {
            hl_op *pair[2] = {hl_extract(e, low->vector, low->lane)};
            pair[1] = hl_extract(e, high->vector, high->lane);
            words[i / 2] = hl_bitcast(e, HAUL_U32, hl_pack(e, pair, 2));
        }
    }
    return hl_bitcast(e, hl_vector(m->p->element, m->fragment), hl_pack(e, words, m->fragment / 2));
}

static void load_right(hl_emitter *e, const multiplier *m, uint32_t first, source (*out)[MOST_ELEMENTS]) {
    const hl_fragments *f = m->p->sums;
    hl_op *view = m->p->right, *own = hl_binary_int(e, HL_MUL, hl_lane_row(e, f), f->interleave);
    own = hl_binary(e, HL_ADD, hl_warp_column(e, f), own);
    bool across_tiles = view->view->run_dim == 1;
    for (uint32_t across = 0; across < f->across; across += across_tiles ? f->interleave : 1) {
        hl_op *column = hl_binary_int(e, HL_ADD, own, hl_element_column(f, across, 0));
        if (!across_tiles) load_along_depth(e, m, view, 0, column, first, out[across]);
        for (uint32_t i = 0; across_tiles && i < m->chunk; i++) {
            hl_op *vector = hl_emit_load(e, place_of(e, m, view, 0, column, first + i), f->interleave);
            for (uint32_t lane = 0; lane < f->interleave; lane++) out[across + lane][i] = (source){vector, lane};
        }
    }
}

static multiplier plan(hl_emitter *e, const hl_product *p) {
    const hl_matrix_instruction *instruction = hl_matrix_instruction_at(p->t->unit->target, 0),
                                *shallower = hl_matrix_instruction_at(p->t->unit->target, 1);
    if (p->depth % instruction->depth && shallower) instruction = shallower;
    multiplier m = {p,
                    instruction->left,
                    p->depth % instruction->depth ? instruction->left / 2 : instruction->left,
                    instruction->depth / instruction->left,
                    0,
                    NULL};
    m.chunk = m.used < WIDEST_RUN && p->depth % ((int64_t)m.groups * WIDEST_RUN) == 0 ? WIDEST_RUN : m.used;
    hl_op *group = hl_binary_int(e, HL_DIV, hl_emit(e, HL_LANE_ID, HAUL_I32, 0, NULL), HL_MATRIX_SIDE);
    m.lane_depth = m.groups == 1 ? hl_i32(e, 0) : p->held ? hl_lane_column(e, p->held) : hl_binary_int(e, HL_MUL, group, m.chunk);
    return m;
}

void hl_multiply_by_waves(hl_emitter *e, const hl_product *p) {
    const hl_fragments *f = p->sums;
    multiplier m = plan(e, p);
    source(*left)[MOST_ELEMENTS] = hl_arena_alloc(p->t->arena, f->down + f->across, sizeof *left),
    (*right)[MOST_ELEMENTS] = left + f->down;
    hl_op **fragments = HL_NEW(p->t->arena, hl_op *, f->down + f->across), *row = hl_warp_row(e, f);
    row = hl_binary(e, HL_ADD, row, hl_lane_row(e, f));
    for (uint32_t first = 0; first < p->depth / m.groups; first += m.chunk) {
        for (uint32_t down = 0; down < f->down; down++) {
            if (p->held) take_held(e, &m, down, first, left[down]);
            else
                load_along_depth(e, &m, p->left, 1, hl_binary_int(e, HL_ADD, row, hl_element_row(f, down, 0)), first, left[down]);
        }
        load_right(e, &m, first, right);
        for (uint32_t at = 0; at < m.chunk; at += m.used) {
            for (uint32_t i = 0; i < f->down + f->across; i++) fragments[i] = assemble(e, &m, &left[i][at]);
            for (uint32_t down = 0; down < f->down; down++)
                for (uint32_t across = 0; across < f->across; across++)
                    hl_accumulate(e, f, down, across, fragments[f->down + across], fragments[down]);
        }
    }
}
