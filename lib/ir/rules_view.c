/* The rules of views, and what is known of each view that an op derives. */
#include "ir/rules.h"

static int64_t extent_of(const hl_op *op, const hl_op *value) {
    if (!hl_is_const(value)) return HAUL_DYNAMIC;
    if (value->attr[0] < 0) HL_WRONG(op, "an extent cannot be %s", hl_describe(value));
    return value->attr[0];
}

static void check_dim(const hl_op *op, int64_t dim) {
    const hl_op *view = op->args[0];
    if (dim >= view->view->rank)
        HL_WRONG(op, "%s has rank %u, so it has no dimension %lld", hl_describe(view), view->view->rank, (long long)dim);
}

/* A global place may lie outside its view, as the source of a masked copy or the corner of a box. */
static void check_within(const hl_op *op, uint32_t dim, const hl_op *start, int64_t length) {
    const hl_view *view = op->args[0]->view;
    int64_t extent = view->shape[dim];
    if (view->space == HL_SPACE_GLOBAL || view->space == HL_SPACE_TENSOR_MAP || extent == HAUL_DYNAMIC) return;
    int64_t first = hl_is_const(start) ? start->attr[0] : 0, count = length == HAUL_DYNAMIC ? 0 : length;
    if (first >= 0 && first <= extent - count) return;
    if (op->code == HL_SLICE)
        HL_WRONG(op, "the slice lies outside dimension %u of %s, whose extent is %lld", dim, hl_describe(op->args[0]),
                 (long long)extent);
    HL_WRONG(op, "index %s is outside dimension %u of %s, whose extent is %lld", hl_describe(start), dim,
             hl_describe(op->args[0]), (long long)extent);
}

static void check_element(const hl_op *op, haul_type element) {
    if (hl_is_vector(element)) HL_WRONG(op, "a view's elements are scalars, not %s", hl_type_text(element).text);
}

/* The global view whose address a value is computed from, or NULL. */
static const hl_op *pointee_of(const hl_op *value, int *steps) {
    if (value->code == HL_ADDRESS) return value->args[0]->view->space == HL_SPACE_GLOBAL ? value->args[0] : NULL;
    const hl_op *found = NULL;
    bool is_computed = hl_is_pure(value) || value->code == HL_GET || value->code == HL_VAR;
    for (uint32_t i = 0; is_computed && !found && i < value->argc && --*steps > 0; i++)
        if (hl_is_integer(value->args[i]->type) || value->args[i]->code == HL_VAR) found = pointee_of(value->args[i], steps);
    return found;
}

/* A view of another's memory changes when that one does. */
static haul_access access_at(const hl_op *op) {
    haul_access access = (haul_access)op->attr[1];
    const hl_op *other = pointee_of(op->args[0], &(int){64});
    if (!other) return access;
    if (other->view->access & (HAUL_WRITE | HAUL_MAY_OVERLAP)) return access | HAUL_MAY_OVERLAP;
    if (access & HAUL_WRITE) HL_WRONG(op, "its address is that of %s, which is not declared for writing", hl_describe(other));
    return access;
}

static hl_view derive_view_at(hl_op *op) {
    uint32_t rank = (uint32_t)op->attr[2];
    if (op->args[0]->type != HAUL_U64) HL_WRONG(op, "the address is %s; expected u64", haul_type_name(op->args[0]->type));
    if (op->argc != 1 + rank && op->argc != 1 + 2 * rank)
        HL_WRONG(op, "rank %u needs %u extents, and then %u strides or none; %u values came", rank, rank, rank, op->argc - 1);
    check_element(op, (haul_type)op->attr[0]);
    bool row_major = op->argc == 1 + rank;
    hl_view view = {HL_SPACE_GLOBAL, (haul_type)op->attr[0], access_at(op), rank, {0}, row_major ? (int32_t)rank - 1 : -1,
                    .root = op};
    for (uint32_t d = 0; d < rank; d++) {
        view.shape[d] = extent_of(op, op->args[1 + d]);
        if (!row_major && hl_is_int(op->args[1 + rank + d], 1)) view.run_dim = (int32_t)d;
    }
    return view;
}

static void check_table(hl_op *op) {
    haul_type element = (haul_type)op->attr[0];
    check_element(op, element);
    if (!op->argc) HL_WRONG(op, "it has no elements");
    for (uint32_t i = 0; i < op->argc; i++)
        if (!hl_is_const(op->args[i]) || op->args[i]->type != element)
            HL_WRONG(op, "element %u, %s, is not a constant that %s can hold", i, hl_describe(op->args[i]),
                     haul_type_name(element));
    hl_view view = {HL_SPACE_GLOBAL, element, HAUL_READ, 1, {op->argc}, 0, .root = op};
    if (!op->view) op->view = hl_arena_copy(&op->kernel->arena, &view, 1, sizeof view);
}

/* A slice of a global view ends where that view does, so its extent is a constant only if all three numbers are. */
static void derive_slice(const hl_op *op, hl_view *view) {
    int64_t *extent = &view->shape[op->attr[0]], length = extent_of(op, op->args[2]), start = op->args[1]->attr[0], room;
    check_within(op, (uint32_t)op->attr[0], op->args[1], length);
    if (view->space != HL_SPACE_GLOBAL) *extent = length;
    else if (length == HAUL_DYNAMIC || *extent == HAUL_DYNAMIC || !hl_is_const(op->args[1])) *extent = HAUL_DYNAMIC;
    else *extent = __builtin_sub_overflow(*extent, start, &room) ? length : hl_max(hl_min(length, room), 0);
}

static void derive_fix(const hl_op *op, hl_view *view) {
    int32_t dim = (int32_t)op->attr[0];
    if (view->rank == 1) HL_WRONG(op, "%s has rank 1; index it to get a place", hl_describe(op->args[0]));
    check_within(op, (uint32_t)dim, op->args[1], 1);
    view->rank--;
    for (uint32_t d = (uint32_t)dim; d < view->rank; d++) view->shape[d] = view->shape[d + 1];
    view->run_dim = view->run_dim == dim ? -1 : view->run_dim - (view->run_dim > dim);
}

static void derive_transpose(const hl_op *op, hl_view *view) {
    int32_t a = (int32_t)op->attr[0], b = (int32_t)op->attr[1];
    check_dim(op, b);
    int64_t extent = view->shape[a];
    view->shape[a] = view->shape[b];
    view->shape[b] = extent;
    view->run_dim = view->run_dim == a ? b : view->run_dim == b ? a : view->run_dim;
}

static void derive_reinterpret(const hl_op *op, hl_view *view) {
    haul_type element = (haul_type)op->attr[0];
    check_element(op, element);
    int64_t old_size = haul_type_size(view->element), new_size = haul_type_size(element);
    view->element = element;
    if (old_size == new_size) return;
    if (view->run_dim < 0) HL_WRONG(op, "%s has no dimension of stride 1 to rescale", hl_describe(op->args[0]));
    int64_t *extent = &view->shape[view->run_dim], bytes;
    if (*extent == HAUL_DYNAMIC) return;
    if (__builtin_mul_overflow(*extent, old_size, &bytes) || bytes % new_size)
        HL_WRONG(op, "%lld elements of %lld bytes are not a whole number of %s", (long long)*extent, (long long)old_size,
                 haul_type_name(element));
    *extent = bytes / new_size;
}

static int64_t element_count(const hl_view *view) {
    int64_t count = 1;
    for (uint32_t d = 0; d < view->rank; d++)
        if (view->shape[d] == HAUL_DYNAMIC || __builtin_mul_overflow(count, view->shape[d], &count)) return HAUL_DYNAMIC;
    return count;
}

static void derive_reshape(const hl_op *op, hl_view *view) {
    uint32_t rank = op->argc - 1;
    if (rank < 1 || rank > HAUL_MAX_RANK) HL_WRONG(op, "the new rank is %u; it must be 1 to %d", rank, HAUL_MAX_RANK);
    if (view->run_dim != (int32_t)view->rank - 1) HL_WRONG(op, "%s is not row-major", hl_describe(op->args[0]));
    int64_t before = element_count(view);
    view->rank = rank;
    view->run_dim = (int32_t)rank - 1;
    for (uint32_t d = 0; d < rank; d++) view->shape[d] = extent_of(op, op->args[1 + d]);
    int64_t after = element_count(view);
    if (before != HAUL_DYNAMIC && after != HAUL_DYNAMIC && before != after)
        HL_WRONG(op, "%s has %lld elements, and the new shape %lld", hl_describe(op->args[0]), (long long)before,
                 (long long)after);
}

static void derive_peer(const hl_op *op, hl_view *view) {
    enum { MOST_BLOCKS = 16 };
    const hl_op *rank = op->args[1];
    if (view->space != HL_SPACE_SHARED)
        HL_WRONG(op, "%s is %s", hl_describe(op->args[0]),
                 view->space == HL_SPACE_PEER ? "a peer's already; start from this block's own view" : "not in shared memory");
    if (hl_is_const(rank) && (rank->attr[0] < 0 || rank->attr[0] >= MOST_BLOCKS))
        HL_WRONG(op, "the block's rank is %s; it must be 0 to %d", hl_describe(rank), MOST_BLOCKS - 1);
    view->space = HL_SPACE_PEER;
}

/* A thread holds only some of an accumulator's elements, so it can name no others. */
static void check_element_indices(const hl_op *op) {
    const hl_view *view = op->args[0]->view;
    for (uint32_t d = 0; d < view->rank; d++) {
        const hl_op *index = op->args[1 + d], *first = op->args[1];
        if (index->code != HL_ELEMENT_INDEX || index->attr[0] != d || index->args[0] != first->args[0] ||
            index->args[1] != first->args[1])
            HL_WRONG(op, "%s is an accumulator, so index %u must be element_index %u of the loop's own element",
                     hl_describe(op->args[0]), d, d);
        if (index->args[0]->view->shape[d] != view->shape[d])
            HL_WRONG(op, "%s and %s, whose elements the loop is over, differ in dimension %u", hl_describe(op->args[0]),
                     hl_describe(index->args[0]), d);
    }
}

static void check_at(hl_op *op) {
    const hl_view *view = op->args[0]->view;
    uint32_t count = op->argc - 1;
    if (count != view->rank)
        HL_WRONG(op, "too %s indices for %s: its rank is %u, and %u came", count < view->rank ? "few" : "many",
                 hl_describe(op->args[0]), view->rank, count);
    for (uint32_t d = 0; d < count; d++) check_within(op, d, op->args[1 + d], 1);
    if (view->space == HL_SPACE_ACCUMULATOR) check_element_indices(op);
    op->view = view;
}

void hl_check_view_op(hl_op *op) {
    if (op->code == HL_AT || op->code == HL_TABLE) {
        (op->code == HL_AT ? check_at : check_table)(op);
        return;
    }
    hl_view view = op->code == HL_VIEW_AT ? derive_view_at(op) : *op->args[0]->view;
    bool retypes = op->code == HL_REINTERPRET, has_dim = !retypes && op->code != HL_CACHED && op->code != HL_RAW &&
                                                         op->code != HL_RESHAPE && op->code != HL_VIEW_AT && op->code != HL_PEER;
    if (has_dim) check_dim(op, op->attr[0]);
    if (view.space == HL_SPACE_TENSOR_MAP && op->code != HL_DIM)
        HL_WRONG(op, "%s is a tensor map, which has only extents and boxes", hl_describe(op->args[0]));
    if (view.space == HL_SPACE_ACCUMULATOR && op->code != HL_DIM)
        HL_WRONG(op, "%s is an accumulator, which has only extents and elements", hl_describe(op->args[0]));
    bool keeps_lanes = op->code == HL_DIM || retypes || (op->code == HL_SLICE && op->attr[0] == 1 && hl_is_const(op->args[2]));
    if (view.space == HL_SPACE_TENSOR_MEMORY && !keeps_lanes)
        HL_WRONG(op, "%s is in tensor memory, which you can only index, reinterpret, or slice to a constant number of columns",
                 hl_describe(op->args[0]));
    if (view.element == HAUL_MBARRIER && retypes) HL_WRONG(op, "the bits of an mbarrier are the hardware's own");
    switch (op->code) {
    case HL_SLICE: derive_slice(op, &view); break;
    case HL_FIX: derive_fix(op, &view); break;
    case HL_TRANSPOSE: derive_transpose(op, &view); break;
    case HL_REINTERPRET: derive_reinterpret(op, &view); break;
    case HL_CACHED:
        if (view.space != HL_SPACE_GLOBAL)
            HL_WRONG(op, "%s is not in global memory, so no cache holds it", hl_describe(op->args[0]));
        view.policy = (uint8_t)op->attr[0];
        break;
    case HL_RESHAPE: derive_reshape(op, &view); break;
    case HL_PEER: derive_peer(op, &view); break;
    case HL_RAW:
        view = (hl_view){view.space, view.element, view.access, 1, {HAUL_DYNAMIC}, 0, view.root, true, view.policy, view.alike};
        break;
    case HL_VIEW_AT: break;
    default: return;
    }
    if (!op->view) op->view = hl_arena_copy(&op->kernel->arena, &view, 1, sizeof view);
}
