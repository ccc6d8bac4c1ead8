/* Picks each product's instruction, and how the warps share its sums. It needs the arrays' swizzles. Each `mma` gets its row of
 * matrix.def, and the mark `async` if that is wgmma or tcgen05; each accumulator that one sums into, or that an element loop goes
 * over, gets its layout; and what is to lie in tensor memory gets its home there. */
#include "pass/cells/homes.h"
#include "pass/tile/classes.h"
#include "target/matrix.h"

enum {
    WARPS_OF_GROUP = 4,
    GROUP_BYTES = 32, /* along k */
    GROUP_MOST_COLUMNS = 256,
    PANEL_COLUMNS = 64,
    MOST_SUMS = 256,
    MOST_INTERLEAVED = 4
};

/* What the products into one class of tiles ask of its layout. */
typedef struct needs {
    const hl_op *product;
    bool by_rows;                     /* each warp had best hold whole rows */
    bool has_wide_right;              /* a right operand is row-major */
    bool has_instruction, has_groups; /* some product is not by FMAs; some could be asynchronous */
    bool has_fixed_depth, has_integers, has_scales;
    uint32_t size; /* of the widest element of a right operand */
    const char *against_groups;
    const hl_layout *layout;
} needs;

typedef struct chooser {
    hl_unit *unit;
    hl_classes classes;
    needs *of_class;                      /* by the id of the class's member */
    const hl_matrix_instruction *pattern; /* every product's instruction has sums of this shape */
} chooser;

static needs *needs_of(const chooser *c, const hl_op *op) { return &c->of_class[hl_class_of(&c->classes, op)->member->id]; }

/* The first of the chip's rows with sums like the pattern's that needs no padding along k, or else the one that needs the least;
 * or HL_BY_FMA. */
static uint32_t choose_row(const hl_target *target, const hl_matrix_instruction *pattern, const hl_op *op, bool by_groups) {
    hl_factors factors = hl_factors_of(target, op);
    const hl_matrix_instruction *row;
    uint32_t chosen = HL_BY_FMA;
    for (uint32_t i = 0; !factors.by_fma && (row = hl_matrix_instruction_at(target, i)); i++) {
        if (!hl_matrix_takes(row, factors) || by_groups != !!(row->flags & HL_MATRIX_BY_GROUPS)) continue;
        if (hl_matrix_extent(row, HL_DIM_M) != hl_matrix_extent(pattern, HL_DIM_M)) continue;
        if (hl_has_scales(op) ? hl_matrix_scale_type(row) != hl_element_of(op->args[3]) : row->flags & HL_MATRIX_PICKS_SCALES)
            continue;
        chosen = i;
        if (hl_depth_of(op) % hl_matrix_extent(row, HL_DIM_K) == 0) break;
    }
    return chosen;
}

static bool is_widened(const hl_op *op, hl_factors factors) { return factors.types[HL_RIGHT] != hl_stored_type(op, HL_RIGHT); }

static bool has_cells(const chooser *c) { return hl_target_has(c->unit->target, HL_HAS_TENSOR_MEMORY); }

static const char *against_groups(const chooser *c, const hl_op *op) {
    const hl_op *role = hl_role_around(op->parent);
    int64_t size = haul_type_size(hl_stored_type(op, HL_RIGHT));
    for (uint32_t i = 1; i < 3; i++) {
        const hl_view *view = op->args[i]->view;
        if (view && (!hl_whole_operand(op->args[i]) || !hl_swizzle_of(op->args[i])))
            return "each operand must be a whole swizzled array";
        if (view && has_cells(c) && view->shape[view->run_dim] * size % hl_swizzle_of(op->args[i]))
            return "each operand's swizzle must divide its rows";
        bool can_turn = size == 2 || (size == 1 && has_cells(c) && hl_stored_type(op, HL_RIGHT) != HAUL_F4E2M1X2);
        if (view && !can_turn && view->run_dim != (i == 1)) return "operands of this type must be contiguous along k";
    }
    if ((hl_depth_of(op) | hl_first_depth(op)) * size % GROUP_BYTES)
        return hl_arena_format(&c->unit->scratch, "the inner extent must be a multiple of %d", (int)(GROUP_BYTES / size));
    return role && role->args[0]->attr[0] % WARPS_OF_GROUP ? "a role must begin at a multiple of 4 warps" : NULL;
}

static void note_product(const chooser *c, hl_op *op) {
    const hl_target *target = c->unit->target;
    hl_factors factors = hl_factors_of(target, op);
    bool has_groups = !is_widened(op, factors) && hl_matrix_instruction_with(target, factors, HL_MATRIX_BY_GROUPS);
    needs *n = needs_of(c, op->args[0]);
    n->product = op;
    n->has_wide_right |= op->args[2]->view->run_dim == 1;
    n->has_instruction |= !factors.by_fma;
    n->has_groups |= has_groups;
    n->has_integers |= hl_is_integer(factors.types[0]);
    n->has_scales |= hl_has_scales(op);
    n->size = (uint32_t)hl_max(n->size, haul_type_size(op->args[2]->view->element));
    n->has_fixed_depth |= hl_matrix_instruction_with(target, factors, HL_MATRIX_FIXED_DEPTH) ||
                          (n->size <= 2 && hl_target_has(target, HL_HAS_TRANSPOSING_READS));
    if (hl_is_tile(op->args[1])) n->by_rows = needs_of(c, op->args[1])->by_rows = true;
    if (!n->against_groups)
        n->against_groups = has_groups ? against_groups(c, op) : "it lacks the types of a product into the same sums";
}

static void remark_on_types(const chooser *c, const hl_op *op) {
    hl_factors factors = hl_factors_of(c->unit->target, op);
    const char *left = haul_type_name(hl_stored_type(op, HL_LEFT)), *right = haul_type_name(hl_stored_type(op, HL_RIGHT));
    if (!hl_first_depth(op) && (factors.by_fma || is_widened(op, factors)))
        hl_note(c->unit, op->loc, (haul_note){.kind = HAUL_NOTE_REMARK, .slow = is_widened(op, factors)},
                "%s has no matrix instruction for %s by %s, so this product %s %s", c->unit->target->info.name, left, right,
                factors.by_fma ? "uses each thread's FMAs, in" : "widens them to", haul_type_name(factors.types[0]));
    else if (!hl_first_depth(op) && has_cells(c) && hl_is_integer(factors.types[0]) &&
             !hl_matrix_instruction_with(c->unit->target, factors, HL_MATRIX_BY_GROUPS))
        hl_note(c->unit, op->loc, (haul_note){.kind = HAUL_NOTE_REMARK},
                "this product uses mma.sync: %s has no tcgen05 for integers", c->unit->target->info.name);
}

/* The split that pads least. Among those: the one with the most warps down if rows matter, and otherwise the one that loads
 * least. `down` is 0 if none suits warpgroups. */
static hl_warp_split split_warps(uint32_t warps, const hl_matrix_instruction *row, hl_index shape, const needs *its,
                                 bool by_groups) {
    hl_warp_split best = {0};
    int64_t least_area = INT64_MAX, least_cost = 0, m = hl_matrix_extent(row, HL_DIM_M), n = hl_matrix_extent(row, HL_DIM_N);
    for (uint32_t down = 1; down <= warps; down++) {
        uint32_t across = warps / down;
        int64_t rows = hl_round_up(shape.at[0], m * down) / down, columns = hl_round_up(shape.at[1], n * across) / across;
        bool suits_groups = down % WARPS_OF_GROUP == 0 && rows * down == shape.at[0] && columns * across == shape.at[1] &&
                            columns <= GROUP_MOST_COLUMNS && (across == 1 || columns % PANEL_COLUMNS == 0) &&
                            (!its->has_integers || columns <= 3 * n || columns % (2 * n) == 0);
        int64_t area = rows * columns, cost = its->by_rows || by_groups ? -(int64_t)down : rows + columns;
        if (warps % down || (by_groups && !suits_groups) || area > least_area || (area == least_area && cost >= least_cost))
            continue;
        least_area = area, least_cost = cost;
        best = (hl_warp_split){down, across, (uint32_t)hl_min((columns / n) & -(columns / n), MOST_INTERLEAVED), false};
    }
    return best;
}

static bool is_unpadded(const chooser *c, const hl_op *accumulator, const hl_matrix_instruction *row) {
    hl_index shape = accumulator->tile->shape;
    uint32_t warps = hl_team_size_at(accumulator) / c->unit->target->info.warp_size;
    hl_warp_split split = split_warps(warps, c->pattern, shape, needs_of(c, accumulator), false);
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): only warpgroups can lack a split */
    return shape.at[0] % (split.down * hl_matrix_extent(row, HL_DIM_M)) == 0 &&
           shape.at[1] % (split.across * hl_matrix_extent(row, HL_DIM_N)) == 0;
}

static bool takes_pattern(const chooser *c, const hl_op *op) {
    return op->code == HL_ACCUMULATOR && op->tile && op->tile->rank == 2 &&
           (needs_of(c, op)->product || hl_class_of(&c->classes, op)->is_looped);
}

static bool is_by_fma(const needs *n) { return n->product && !n->has_instruction; }

static bool suits_pattern(const chooser *c, const hl_op *op, const hl_matrix_instruction *row) {
    const hl_target *target = c->unit->target;
    if (op->code == HL_MMA) return hl_factors_of(target, op).by_fma || choose_row(target, row, op, false) != HL_BY_FMA;
    return !takes_pattern(c, op) || is_by_fma(needs_of(c, op)) || is_unpadded(c, op, row);
}

/* A larger instruction takes half the issue slots, and leaves fewer lanes to share a row. One product's sums may be the next
 * one's operand, so the whole kernel takes it, if that pads no warp's part, or none of it does. */
static void choose_pattern(chooser *c) {
    const hl_matrix_instruction *row;
    uint32_t i = 0;
    do row = hl_matrix_instruction_at(c->unit->target, i++);
    while (row && hl_matrix_extent(row, HL_DIM_M) <= hl_matrix_extent(c->pattern, HL_DIM_M));
    for (const hl_op *op = c->unit->k->body.first; op && row; op = hl_walk_next(op, &c->unit->k->body))
        if (!suits_pattern(c, op, row)) row = NULL;
    if (row) c->pattern = row;
}

static const hl_layout *lay_out(const chooser *c, const hl_op *accumulator, needs *n) {
    const hl_target *target = c->unit->target;
    const hl_matrix_instruction *row = is_by_fma(n) ? hl_matrix_pattern_of(target, true) : c->pattern;
    hl_index shape = accumulator->tile->shape;
    uint32_t warps = hl_team_size_at(accumulator) / target->info.warp_size;
    hl_warp_split split = split_warps(warps, row, shape, n, n->has_groups && !n->against_groups);
    if (!split.down) {
        n->against_groups = n->has_integers
                                ? "each warpgroup of 128 threads needs a multiple of 64 rows, and of 16 columns up to 256"
                                : "each warpgroup of 128 threads needs a multiple of 64 rows, and at most 256 columns";
        split = split_warps(warps, row, shape, n, false);
    }
    if (n->has_groups && n->against_groups)
        hl_note(c->unit, n->product->loc, (haul_note){.kind = HAUL_NOTE_REMARK, .slow = 1},
                "the products use mma.sync, not %s: %s", has_cells(c) ? "tcgen05" : "wgmma", n->against_groups);
    split.interleave =
        n->has_fixed_depth || !n->has_wide_right ? 1 : (uint32_t)hl_min(split.interleave, HL_ENGINE_UNIT / n->size);
    split.in_order = n->has_instruction && n->has_wide_right && n->size == 1 && hl_target_has(target, HL_HAS_TRANSPOSING_READS);
    hl_layout layout = hl_sums_layout(row, shape, split);
    bool has_left_cells = has_cells(c) && n->has_groups;
    if (hl_layout_size(&layout, HL_BY_REGISTER) > MOST_SUMS)
        hl_throw(&c->unit->escape, HAUL_ERROR_DOES_NOT_FIT, accumulator->loc,
                 "%s does not fit the registers: each thread would hold %u elements, and %d are allowed%s%s",
                 accumulator->name ? hl_describe(accumulator) : "the tile of sums", hl_layout_size(&layout, HL_BY_REGISTER),
                 MOST_SUMS, has_left_cells ? "; it is not in tensor memory, since " : "",
                 has_left_cells ? n->against_groups : "");
    return hl_arena_copy(&c->unit->k->arena, &layout, 1, sizeof layout);
}

static void lay_out_in_cells(const chooser *c, const hl_op *sums, needs *n) {
    hl_layout layout;
    if (hl_class_of(&c->classes, sums)->is_looped) n->against_groups = "a loop goes over the sums' elements";
    else if (hl_cell_sums_layout(sums->tile->shape, hl_team_size_at(sums) / c->unit->target->info.warp_size, n->by_rows, &layout))
        n->layout = hl_arena_copy(&c->unit->k->arena, &layout, 1, sizeof layout);
    else
        n->against_groups = "they need warps in fours, 64 rows or a multiple of 128, and a multiple of 16 columns up to 256; and "
                            "the fours that share rows must each get an equal multiple of 8 columns";
}

static void keep_from_cells(const chooser *c, const hl_op_list *products, bool only_by_rows, const char *reason) {
    for (uint32_t i = 0; i < products->count; i++) {
        needs *n = needs_of(c, products->items[i]->args[0]);
        if (n->against_groups || (only_by_rows && (!n->by_rows || n->has_scales))) continue;
        n->against_groups = reason;
        n->layout = NULL;
    }
}

static hl_op_list still_in_cells(const chooser *c, const hl_op_list *products) {
    hl_op_list left = {0};
    for (uint32_t i = 0; i < products->count; i++) {
        hl_op *op = products->items[i];
        const needs *n = needs_of(c, op->args[0]);
        if (n->against_groups && n->has_scales)
            c->unit->cells.against_scales = hl_arena_format(&op->kernel->arena, "%s", n->against_groups);
        if (n->against_groups) continue;
        hl_set_layout(op->args[0], n->layout);
        HL_PUSH(&c->unit->scratch, left, op);
    }
    return left;
}

/* Products that work on rows pass tiles to each other, so they are all in tensor memory or none is. If it is too small, every
 * product keeps to the registers, where the tiles' layouts then agree. */
static void choose_cells(const chooser *c) {
    hl_op_list products = {0};
    const char *of_rows = NULL;
    HL_WALK (op, &c->unit->k->body) {
        needs *n = op->code == HL_MMA ? needs_of(c, op->args[0]) : NULL;
        if (!n || !n->has_groups) continue;
        if (!n->against_groups && !n->layout) lay_out_in_cells(c, op->args[0], n);
        if (n->against_groups && n->by_rows && !of_rows)
            of_rows = hl_arena_format(&c->unit->scratch, "the product of line %u cannot use it, and works on rows as they do",
                                      op->loc.line);
        HL_PUSH(&c->unit->scratch, products, op);
    }
    const char *of_all = products.count ? hl_against_cells(c->unit) : NULL;
    if (of_all || of_rows) keep_from_cells(c, &products, !of_all, of_all ? of_all : of_rows);
    products = still_in_cells(c, &products);
    const char *of_room = hl_find_homes(c->unit, &products);
    if (!of_room) return;
    c->unit->cells.shortage = hl_arena_format(&c->unit->k->arena, "%s", of_room);
    keep_from_cells(c, &products, false, of_room);
    still_in_cells(c, &products);
}

/* ptxas holds one instruction's operands and a reserve against the count that a thread starts with, whatever set_registers adds.
 */
static void reserve_registers(const chooser *c, hl_op *op) {
    enum { RESERVE = 26, HELD_OPERAND = 4, SUMS_FOR_EACH_COLUMN = 2 };
    const haul_kernel *k = c->unit->k;
    const hl_layout *layout = op->args[0]->tile->layout;
    uint32_t needed = SUMS_FOR_EACH_COLUMN, registers = hl_nvidia_registers(hl_block_threads(k), k->min_blocks, k->max_registers);
    HL_EACH_DIGIT (digit, layout, HL_BY_REGISTER) needed *= digit->dim == HL_DIM_N ? digit->size : 1;
    op->attr[1] = needed += RESERVE + (hl_is_tile(op->args[1]) ? HELD_OPERAND : 0);
    if (needed > registers)
        hl_reject(
            op, HAUL_ERROR_DOES_NOT_FIT,
            "the product into %s does not fit the registers: it needs %u, and a block of %u threads%s leaves each thread %u",
            hl_describe(op->args[0]), needed, hl_block_threads(k),
            k->min_blocks || k->max_registers ? " with these launch bounds" : "", registers);
}

static void use_groups(const chooser *c, hl_op *op) {
    enum { FOR_CELLS = 64 }; /* enough for a few loads of sums at a time */
    if (has_cells(c)) op->attr[1] = FOR_CELLS;
    else reserve_registers(c, op);
    hl_make_async(op);
    op->attr[0] = choose_row(c->unit->target, c->pattern, op, true);
    c->unit->signature.chip_specific = true;
    for (uint32_t i = 1; i < 3; i++) {
        if (!op->args[i]->view) continue;
        hl_array *array = op->args[i]->view->root->array;
        const hl_op *whole = hl_whole_operand(op->args[i]);
        array->slot_rank = (uint32_t)hl_max(array->slot_rank, (whole->code == HL_RESHAPE ? whole->args[0] : whole)->view->rank);
        array->slot_alignment = HL_SWIZZLE_ROWS * array->swizzle;
    }
}

static void remark_on_alignment(const chooser *c, hl_facts *facts, const hl_op *op) {
    const hl_matrix_instruction *row = hl_row_of(c->unit->target, op);
    for (uint32_t i = 1; i < 3 && row && !hl_first_depth(op); i++)
        if (op->args[i]->view && op->args[i]->view->run_dim != (i == 1) && hl_bits(op->args[i]->view->element) == 8 &&
            !hl_target_has(c->unit->target, HL_HAS_TRANSPOSING_READS))
            hl_note(c->unit, op->loc, (haul_note){.kind = HAUL_NOTE_REMARK, .slow = 1},
                    "this product loads %s by elements: it is not contiguous along k, and could not be transposed on its way in",
                    hl_describe(op->args[i]));
        else if (op->args[i]->view && hl_target_has(c->unit->target, HL_HAS_LDMATRIX) &&
                 hl_bits(op->args[i]->view->element) < 64 && hl_run_alignment(facts, op->args[i]) < HL_ENGINE_UNIT)
            hl_note(
                c->unit, op->loc, (haul_note){.kind = HAUL_NOTE_REMARK, .slow = 1},
                "this product loads %s by elements, not with ldmatrix: its rows are not known to begin at multiples of 16 bytes",
                hl_describe(op->args[i]));
}

/* ptxas runs products one at a time in a kernel that calls a function, as these do. */
static void warn_of_calls(hl_unit *unit) {
    const hl_op *call = NULL;
    bool has_wgmma = false;
    HL_WALK (op, &unit->k->body) {
        has_wgmma |= op->code == HL_MMA && op->marks & HL_MARK_ASYNC && !hl_sums_in_cells(op);
        if (!call &&
            (hl_applied(op) == HL_PRINT || hl_applied(op) == HL_ASSERT || op->code == HL_NOINLINE || hl_stays_a_call(unit, op)))
            call = op;
    }
    if (call && has_wgmma)
        hl_note(unit, call->loc, (haul_note){.kind = HAUL_NOTE_REMARK, .slow = 1},
                "with this %s, the assembler may wait for each wgmma before it starts the next", hl_op_name(call));
}

void hl_choose_products(hl_unit *unit) {
    const haul_kernel *k = unit->k;
    const haul_target *chip = &unit->target->info;
    chooser c = {unit, hl_find_classes(k, &unit->scratch), HL_NEW(&unit->scratch, needs, k->op_count),
                 hl_matrix_pattern_of(unit->target, false)};
    hl_facts facts = {0};
    HL_WALK (op, &k->body) {
        if (op->tile && hl_block_threads(k) % chip->warp_size)
            hl_reject(op, HAUL_ERROR_DOES_NOT_FIT, "%s does not fit a block of %u threads on %s: it needs whole warps of %u",
                      hl_describe(op), hl_block_threads(k), chip->name, chip->warp_size);
        if (op->code == HL_MMA) note_product(&c, op);
        if (op->code == HL_FOLD && op->attr[1] == 1) needs_of(&c, op->args[0])->by_rows = true;
        if (hl_looped_by(op) && op->args[0]->view->rank == 1) needs_of(&c, hl_looped_by(op))->by_rows = true;
    }
    choose_pattern(&c);
    const char *against_scales = unit->cells.against_scales;
    if (has_cells(&c)) choose_cells(&c);
    if (unit->cells.against_scales != against_scales) return;
    HL_WALK (op, &k->body) {
        needs *n = op->code == HL_ACCUMULATOR || op->code == HL_MMA ? needs_of(&c, op->code == HL_MMA ? op->args[0] : op) : NULL;
        if (takes_pattern(&c, op)) {
            if (!n->layout) n->layout = lay_out(&c, op, n);
            hl_set_layout(op, n->layout);
        }
        if (op->code != HL_MMA) continue;
        op->attr[0] = choose_row(unit->target, c.pattern, op, false);
        unit->signature.chip_specific |= hl_has_scales(op) && chip->vendor == HAUL_VENDOR_NVIDIA;
        remark_on_types(&c, op);
        if (!facts.k) facts = hl_unit_facts(unit);
        if (!n->against_groups) use_groups(&c, op);
        else remark_on_alignment(&c, &facts, op);
    }
    warn_of_calls(unit);
    if (has_cells(&c)) hl_store_first_zeros(unit->k);
}
