/* Two blocks that load the same right operands can make one product of twice the rows. Each then loads only its own half of those
 * operands' columns, in place of a multicast of all:
 *
 *     load_tile(b[64, 256], w[k, n]), shared by 2        becomes        load_tile(b[64, 128], w[k, n + 128 * cluster_rank()])
 *
 * The bytes that this saves go to further stages, so the rings take no more memory than the user gave them. */
#include "analysis/slice.h"
#include "pass/cells/issuer.h"

enum { PAIR = 2, MOST_STAGES = 16 };

/* The array's dimension along which the columns of a right operand lie. */
static uint32_t columns_dim(const hl_op *right) { return right->view->run_dim == 1; }

static const char *against_operand(const hl_op *product, const hl_op *load) {
    const hl_op *right = product->args[2], *array = right->view->root;
    const int64_t *shape = product->args[0]->tile->shape.at;
    if (shape[0] % HL_CELL_LANES || shape[1] % (PAIR * HL_PRODUCT_COLUMN_UNIT))
        return "needs a multiple of 128 rows, and of 32 columns";
    if (!load || load->copy->shares != PAIR)
        return "has a right operand that is not the same in both, or that more than products use";
    if (load->code != HL_LOAD_TILE || hl_is_in_windows(load->args[1]) || hl_whole_operand(product->args[2]) != array)
        return "has a right operand that is not a plain tile";
    if (columns_dim(right) && shape[1] / PAIR * haul_type_size(array->view->element) % array->array->swizzle)
        return "has a right operand whose halves would be narrower than its swizzle";
    return NULL;
}

/* The load of this block's half, which lies in no region. */
static hl_op half_of(hl_op *load, uint32_t dim) {
    const hl_array *whole = load->args[0]->array;
    int64_t shape[] = {whole->shape[0] >> (dim == 0), whole->shape[1] >> (dim == 1)};
    hl_op *array = hl_add_array(load->kernel, whole->name, whole->loc, whole->element, 2, shape), *indices[HAUL_MAX_RANK] = {0};
    *array->array = *whole;
    array->array->shape[dim] = shape[dim];
    hl_emitter e = hl_before(load);
    hl_op *place = load->args[1],
          *rank = hl_convert(&e, HAUL_I64, hl_binary_int(&e, HL_AND, hl_emit(&e, HL_CLUSTER_RANK, HAUL_I32, 0, NULL), 1));
    for (uint32_t d = 0; d < place->view->rank; d++) indices[d] = place->args[1 + d];
    hl_op **along = &indices[place->view->rank - 2 + dim];
    *along = hl_binary(&e, HL_ADD, hl_convert(&e, HAUL_I64, *along), hl_binary_int(&e, HL_MUL, rank, shape[dim]));
    hl_op half = *load;
    half.args = hl_arena_copy(&e.k->arena, (const void *)load->args, load->argc, sizeof *load->args);
    half.args[0] = array;
    half.args[1] = hl_place(&e, place->args[0], indices);
    return half;
}

/* By an array's id. */
typedef struct halving {
    hl_op *load;
    hl_op **args; /* that it would have */
    uint32_t dim;
} halving;

static const char *try_product(hl_copy_planner *t, const hl_op *product, hl_op *const *pure, halving *all) {
    const hl_op *array = product->args[2]->view->root;
    const char *reason = against_operand(product, pure[array->id]);
    halving *h = &all[array->id];
    if (reason || h->load)
        return reason || h->dim == columns_dim(product->args[2]) ? reason : "turns an operand that another does not";
    hl_op half = half_of(pure[array->id], columns_dim(product->args[2]));
    *h = (halving){pure[array->id], half.args, columns_dim(product->args[2])};
    return hl_against_producer(t, &half) ? "has a right operand whose halves the tensor engine cannot load" : NULL;
}

static int64_t bytes_of(const hl_op *tile) { return hl_element_total(tile->view) * haul_type_size(tile->view->element); }

static void deepen(hl_unit *unit, hl_op *marker, const halving *all) {
    int64_t before = 0, after = 0, stages = marker->attr[0];
    HL_WALK (op, marker->parent) {
        if (!hl_is_tile_load(op) || !op->copy->by_producer || hl_loop_around(op->parent) != marker->parent->owner) continue;
        before += bytes_of(op->args[0]);
        after += bytes_of(op->args[0]) / (all[hl_array_loaded_by(op)->id].load ? PAIR : 1);
    }
    if (after == before) return;
    marker->attr[0] = hl_min(stages * before / after, MOST_STAGES);
    hl_note(unit, marker->loc, (haul_note){.kind = HAUL_NOTE_REMARK},
            "the cluster's two blocks are paired, so each loads half of the right operand, and %lld stages fit the bytes of %lld",
            (long long)marker->attr[0], (long long)stages);
}

static void pair(hl_unit *unit, const halving *all, uint32_t ids) {
    unit->cells.is_paired = true;
    HL_WALK (op, &unit->k->body) {
        if (op->code == HL_PIPELINE) deepen(unit, op, all);
        hl_emitter e = hl_before(op);
        if (hl_sums_in_cells(op)) op->args[2] = hl_over_array(&e, op->args[2], all[op->args[2]->view->root->id].args[0]);
    }
    for (const halving *h = all; h < all + ids; h++) {
        if (!h->load) continue;
        hl_remove_array(unit->k, h->load->args[0]);
        h->load->args = h->args;
        h->load->copy->shares = 1;
    }
}

void hl_pair_blocks(hl_copy_planner *t, const bool *slice) {
    hl_unit *unit = t->unit;
    haul_kernel *k = unit->k;
    if (k->cluster[0] != PAIR || hl_cluster_blocks(k) != PAIR) return;
    uint32_t ids = k->op_count;
    const hl_op *id = hl_difference_in_cluster(&t->facts, slice), *culprit = NULL;
    hl_op **pure = hl_find_pure_operands(unit);
    halving *all = HL_NEW(t->arena, halving, ids);
    const char *reason = NULL;
    for (const hl_op *op = k->body.first; op && !reason; op = hl_walk_next(op, &k->body))
        if (hl_sums_in_cells(op)) reason = id ? "may not run alike in both" : try_product(t, op, pure, all), culprit = op;
    for (const hl_op *op = k->body.first; op && !reason; op = hl_walk_next(op, &k->body))
        if (hl_sums_in_cells(op) && all[op->args[1]->view->root->id].load)
            reason = "has a left operand that is also a right one", culprit = op;
    if (reason)
        hl_note(unit, culprit->loc, (haul_note){.kind = HAUL_NOTE_REMARK},
                "the cluster's two blocks are not paired: this product %s", reason);
    else pair(unit, all, ids);
    for (const halving *h = all; reason && h < all + ids; h++)
        if (h->load) hl_remove_array(k, h->args[0]);
    hl_sweep_dead(k, t->arena);
    t->facts = hl_unit_facts(unit);
}
