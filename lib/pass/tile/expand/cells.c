/* Accumulators in tensor memory. Each warp loads and stores its own rows of them, in runs of cells that one instruction takes. */
#include "haul/tensor_memory.h"
#include "pass/cells/homes.h"
#include "pass/tile/expand/expand.h"

enum { QUARTER = HL_CELL_LANES / HL_WARP_QUARTERS, RESCALED_TOGETHER = 2 };

typedef struct run {
    int64_t part, column; /* from the warp's first; the column is one of cells */
    uint32_t words;
} run;

typedef struct walk {
    const hl_home *home;
    haul_cell_pattern pattern;
    int64_t each;        /* elements in a cell */
    hl_op *row, *column; /* the warp's first, in the memory */
    HL_LIST(run) runs;
} walk;

static walk open_walk(const hl_expander *x, hl_emitter *e, const hl_op *accumulator) {
    const hl_home *home = accumulator->home;
    hl_layout warps = *accumulator->tile->layout;
    walk w = {home,
              hl_lanes_take_rows(&warps) ? HAUL_CELLS_ROWS
              : home->operand            ? HAUL_CELLS_OPERAND
                                         : HAUL_CELLS_SUMS,
              .each = HL_CELL_BYTES / haul_type_size(accumulator->tile->element)};
    warps.count[HL_BY_LANE] = 0;
    hl_position own = hl_position_of(e, &warps);
    w.row = accumulator->tile->shape.at[0] < HL_CELL_LANES ? hl_binary_int(e, HL_MUL, own.at[0], 2)
                                                           : hl_binary_int(e, HL_AND, own.at[0], HL_CELL_LANES - 1);
    int64_t down = hl_cell_warps_along(&warps, 0), across = hl_cell_warps_along(&warps, 1);
    int64_t period = across > 1 ? hl_layout_period(&warps, 1) / w.each : home->columns;
    hl_op *first = hl_first_column(e, home, down > 1 ? hl_binary_int(e, HL_DIV, own.at[0], HL_CELL_LANES) : hl_i32(e, 0));
    w.column = hl_binary(e, HL_ADD, first, hl_binary_int(e, HL_DIV, own.at[1], w.each));
    int64_t width = w.pattern == HAUL_CELLS_ROWS ? 1 : 2; /* the columns for each word */
    for (int64_t part = 0; part < home->parts; part += down)
        for (int64_t start = 0; start < home->columns; start += period)
            for (int64_t column = 0, words = HAUL_MAX_LANES; column < period / across; column += words * width) {
                while (column + words * width > period / across) words /= 2;
                HL_PUSH(x->arena, w.runs, ((run){part, start + column, (uint32_t)words}));
            }
    return w;
}

/* The first element of a word of a run, as the thread's registers count. */
static hl_index index_of(const walk *w, run r, int64_t word) {
    int64_t row = 0, column = word;
    if (w->pattern == HAUL_CELLS_OPERAND) row = word % 2 * 8, column = word / 2 * 4;
    if (w->pattern == HAUL_CELLS_SUMS) row = word / 2 % 2 * 8, column = word % 2 + word / 4 * 8;
    return (hl_index){{r.part * HL_CELL_LANES + row, (r.column + column) * w->each}};
}

static hl_op *place_of(hl_emitter *e, const walk *w, run r) {
    return HL_VIEW(e, HL_AT, 0, w->home->memory, w->row,
                   hl_binary_int(e, HL_ADD, w->column, r.part * w->home->stride + r.column));
}

static hl_op *load_run(hl_emitter *e, const walk *w, run r) {
    hl_op *load = HL_EMIT(e, HL_LOAD_CELLS, hl_vector(HAUL_U32, r.words), place_of(e, w, r));
    load->attr[0] = r.words;
    load->attr[1] = w->pattern;
    return load;
}

static void store_run(hl_emitter *e, const walk *w, run r, hl_op *const *words) {
    hl_op *value = hl_pack(e, words, r.words);
    HL_EMIT(e, HL_STORE_CELLS, HAUL_VOID, place_of(e, w, r), value)->attr[0] = w->pattern;
}

hl_op **hl_take_cells(const hl_expander *x, hl_emitter *e, const hl_op *accumulator) {
    const hl_tile *tile = accumulator->tile;
    walk w = open_walk(x, e, accumulator);
    hl_op **registers = HL_NEW(x->arena, hl_op *, hl_registers_of(tile)), **loads = HL_NEW(x->arena, hl_op *, w.runs.count);
    for (uint32_t i = 0; i < w.runs.count; i++) loads[i] = load_run(e, &w, w.runs.items[i]);
    for (uint32_t i = 0; i < w.runs.count; i++)
        for (uint32_t word = 0; word < w.runs.items[i].words; word++)
            registers[hl_layout_register(tile->layout, index_of(&w, w.runs.items[i], word))] =
                hl_bitcast(e, tile->element, hl_extract(e, loads[i], word));
    return registers;
}

/* Every quarter of the lanes needs all the scales, which a copy from shared memory gives them as the product is issued. */
static void put_scales(const hl_expander *x, hl_emitter *outer, const hl_op *op) {
    const hl_home *home = op->args[0]->home;
    const hl_tile *tile = op->args[0]->tile;
    uint32_t side = home->operand - 3;
    hl_emitter e = hl_when(outer, hl_is_first_holder(outer, tile->layout));
    hl_op *own = hl_position_of(&e, tile->layout).at[side], *staged = hl_first_staged(&e, home);
    int64_t lines = hl_layout_extent(tile->layout, side), groups = tile->shape.at[!side];
    for (int64_t first = 0; first < groups; first += HL_CELL_BYTES)
        for (int64_t more = 0; more < lines; more += hl_layout_period(tile->layout, side)) {
            int64_t count = hl_min(groups - first, HL_CELL_BYTES);
            hl_op *bytes[HL_CELL_BYTES], *line = hl_binary_int(&e, HL_ADD, own, more);
            hl_index index = {0};
            index.at[side] = more;
            for (int64_t group = 0; group < HL_CELL_BYTES; group++) {
                index.at[!side] = first + hl_min(group, count - 1);
                bytes[group] = hl_element_at(x, op->args[1], index);
            }
            hl_op *copy = hl_binary_int(&e, HL_ADD, hl_binary_int(&e, HL_DIV, line, HL_CELL_LANES),
                                        first / HL_CELL_BYTES * (lines / HL_CELL_LANES));
            copy = hl_binary(&e, HL_ADD, staged, copy);
            hl_op *row = hl_binary_int(&e, HL_REM, line, QUARTER);
            hl_op *column = hl_binary_int(&e, HL_REM, hl_binary_int(&e, HL_DIV, line, QUARTER), HL_SCALE_COPY_COLUMNS);
            hl_op *word = hl_word_of(&e, bytes, count == 3 ? HL_CELL_BYTES : (uint32_t)count);
            hl_emit_store(&e, HL_VIEW(&e, HL_AT, 0, home->staging, copy, row, column), word);
        }
    hl_emit(&e, HL_FENCE_PROXY, HAUL_VOID, 0, NULL)->marks = HL_MARK_PLACED;
}

void hl_put_cells(const hl_expander *x, hl_emitter *outer, const hl_op *op) {
    if (op->args[0]->home->operand > 2) {
        put_scales(x, outer, op);
        return;
    }
    hl_emitter e = hl_when(outer, hl_is_first_holder(outer, op->args[0]->tile->layout));
    walk w = open_walk(x, &e, op->args[0]);
    for (const run *r = w.runs.items; r < w.runs.items + w.runs.count; r++) {
        hl_op *words[HAUL_MAX_LANES], *lanes[HL_CELL_BYTES];
        for (uint32_t word = 0; word < r->words; word++) {
            hl_index index = index_of(&w, *r, word);
            for (int64_t i = 0; i < w.each; i++, index.at[1]++) lanes[i] = hl_element_at(x, op->args[1], index);
            words[word] = hl_bitcast(&e, HAUL_U32, hl_gather_lanes(&e, lanes, (uint32_t)w.each));
        }
        store_run(&e, &w, *r, words);
    }
}

static void rescale_run(const hl_expander *x, hl_emitter *e, const walk *w, run r, hl_op *loaded, hl_op *factors) {
    hl_op *words[HAUL_MAX_LANES];
    for (uint32_t word = 0; word < r.words; word += 2) {
        hl_op *factor = hl_element_at(x, factors, index_of(w, r, word)), *sums[2];
        for (uint32_t i = 0; i < 2; i++) sums[i] = hl_bitcast(e, HAUL_F32, hl_extract(e, loaded, word + i));
        hl_op *pair = hl_pack(e, sums, 2);
        pair = hl_binary(e, HL_MUL, pair, hl_pack(e, (hl_op *[]){factor, factor}, 2));
        for (uint32_t i = 0; i < 2; i++) words[word + i] = hl_bitcast(e, HAUL_U32, hl_extract(e, pair, i));
    }
    store_run(e, w, r, words);
}

/* A few runs at a time, which takes few registers. */
void hl_rescale_cells(const hl_expander *x, hl_emitter *outer, const hl_op *op) {
    hl_op *factors = op->args[1], *differs = hl_int(outer->k, HAUL_BOOL, 0);
    for (uint32_t r = 0; r < hl_registers_of(factors->tile); r++)
        differs = hl_binary(outer, HL_OR, differs, hl_binary_real(outer, HL_NE, x->registers[factors->id][r], 1));
    hl_op *branch = HL_EMIT(outer, HL_IF, HAUL_VOID, HL_EMIT(outer, HL_VOTE_ANY, HAUL_BOOL, differs));
    branch->marks = HL_MARK_RARE;
    hl_emitter e = hl_inside(branch, 0);
    walk w = open_walk(x, &e, op->args[0]);
    for (uint32_t first = 0; first < w.runs.count; first += RESCALED_TOGETHER) {
        const run *runs = w.runs.items + first;
        uint32_t count = (uint32_t)hl_min(w.runs.count - first, RESCALED_TOGETHER);
        hl_op *loads[RESCALED_TOGETHER];
        for (uint32_t i = 0; i < count; i++) loads[i] = load_run(&e, &w, runs[i]);
        for (uint32_t i = 0; i < count; i++) rescale_run(x, &e, &w, runs[i], loads[i], factors);
    }
}

/* Where no warp is there for them alone, the team's first issues the products. The others have nothing to wait for, and learn of
 * their end at a barrier. */
hl_op *hl_multiply_in_cells(const hl_expander *x, hl_emitter *e, const hl_op *op) {
    hl_emitter warp = hl_when(e, hl_binary_int(e, HL_EQ, hl_team_warp_id(e), 0));
    hl_emitter one = hl_when(&warp, hl_emit(&warp, HL_ELECT, HAUL_BOOL, 0, NULL));
    for (int64_t part = 0; part < op->args[0]->home->parts; part++) hl_issue_part(x->unit, &one, op, NULL, part);
    hl_emit(&warp, HL_COMMIT_IN_TURN, HAUL_VOID, 0, NULL);
    return hl_emit(e, HL_COMMIT_PRODUCTS, HAUL_TOKEN, 0, NULL);
}
