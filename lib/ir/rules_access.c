/* The rules of places, and of the loads, stores and atomics on them. */
#include "ir/rules.h"

void hl_check_place(const hl_op *op, const hl_op *place, const char *role, uint32_t spaces, haul_access access) {
    static const char *const where[] = {"in global memory",      "in shared memory",  "in a local array",
                                        "a box of a tensor map", "in an accumulator", "in a view that peer gives",
                                        "in tensor memory"};
    const hl_view *view = place->view;
    if (view->element == HAUL_MBARRIER && op->code != HL_ADDRESS)
        HL_WRONG(op, "%s, %s, holds mbarriers, which only the mbarrier ops can touch", role, hl_describe(place));
    if (view->space == HL_SPACE_PEER && !(spaces & HL_IN_PEER))
        HL_WRONG(op, "%s, %s, is a peer's, which only loads, stores, atomics, tile values and the destination of a send can be",
                 role, hl_describe(place));
    if (!(spaces >> view->space & 1)) {
        if (spaces != HL_IN_PEER) spaces &= ~(uint32_t)HL_IN_PEER;
        const char *wanted = spaces == (HL_IN_GLOBAL | HL_IN_SHARED)          ? "in global or shared memory"
                             : spaces == (HL_IN_SHARED | HL_IN_ACCUMULATOR)   ? "in shared memory or an accumulator"
                             : spaces == (HL_IN_SHARED | HL_IN_TENSOR_MEMORY) ? "in shared or tensor memory"
                             : view->space == HL_SPACE_TENSOR_MEMORY && !hl_is_power_of_two(spaces)
                                 ? "elsewhere; use load_cells and store_cells"
                             : hl_is_power_of_two(spaces) ? where[hl_trailing_zeros(spaces)]
                                                          : "in a view (a tensor map is for the tensor ops)";
        HL_WRONG(op, "%s, %s, is %s; it must be %s", role, hl_describe(place), where[view->space], wanted);
    }
    haul_access missing = access & ~view->access;
    if (missing)
        HL_WRONG(op, "%s, %s, is not declared for %s", role, hl_describe(place), missing & HAUL_WRITE ? "writing" : "reading");
}

void hl_check_run(const hl_op *op, const hl_op *place, const char *role, int64_t count) {
    const hl_view *view = place->view;
    if (count == 1 || place->code != HL_AT) return;
    if (view->run_dim < 0)
        HL_WRONG(op, "%s, %s, has no dimension whose stride is 1, so its elements are not contiguous", role, hl_describe(place));
    const hl_op *start = place->args[1 + view->run_dim];
    int64_t extent = view->shape[view->run_dim], first = hl_is_const(start) ? start->attr[0] : 0;
    if (view->space != HL_SPACE_GLOBAL && extent != HAUL_DYNAMIC && count > extent - first)
        HL_WRONG(op, "%lld elements pass the end of dimension %d of %s, whose extent is %lld", (long long)count, view->run_dim,
                 hl_describe(place), (long long)extent);
}

void hl_check_stored(const hl_op *op, const hl_op *value, haul_type expected) {
    if (value->type != expected)
        HL_WRONG(op, "%s is %s but %s holds %s; convert it", hl_describe(value), hl_type_text(value->type).text,
                 hl_describe(op->args[0]), haul_type_name(expected));
}

static bool has_atomic(const hl_op *op, haul_type type) {
    bool wide = haul_type_size(type) >= 4;
    if (!hl_is_float(type)) return hl_is_integer(type) && wide;
    if (op->code != HL_ATOMIC && op->code != HL_ATOMIC_IF && op->code != HL_ATOMIC_TILE) return wide && op->code != HL_ATOMIC_CAS;
    if (op->attr[0] == HAUL_ATOMIC_ADD) return true;
    return wide && (op->attr[0] == HAUL_ATOMIC_MIN || op->attr[0] == HAUL_ATOMIC_MAX || op->attr[0] == HAUL_ATOMIC_EXCHANGE);
}

void hl_check_atomic_type(const hl_op *op, haul_type element) {
    if (!has_atomic(op, element))
        HL_WRONG(op, "%s holds %s, which has no such atomic; 32- and 64-bit integers have them all", hl_describe(op->args[0]),
                 haul_type_name(element));
}

static haul_type check_atomic(const hl_op *op) {
    haul_type element = op->args[0]->view->element;
    bool only_loads = op->code == HL_ATOMIC_LOAD, only_stores = op->code == HL_ATOMIC_STORE;
    /* An update whose result is not the point, such as a sum, needs no more than a view for writing. */
    hl_check_place(op, op->args[0], "the place", HL_IN_GLOBAL | HL_IN_SHARED | HL_IN_PEER, only_loads ? HAUL_READ : HAUL_WRITE);
    hl_check_atomic_type(op, element);
    bool updates = op->code == HL_ATOMIC || op->code == HL_ATOMIC_IF;
    haul_type type = updates ? hl_vector(element, hl_lanes(op->args[1]->type)) : element;
    for (uint32_t i = 1; i < op->argc - (op->code == HL_ATOMIC_IF); i++) {
        if (!updates && hl_is_vector(op->args[i]->type))
            HL_WRONG(op, "%s is a vector; of the atomics only atomic and atomic_if take one", hl_describe(op->args[i]));
        hl_check_stored(op, op->args[i], type);
    }
    hl_check_run(op, op->args[0], "the place", hl_lanes(type));
    int64_t order = op->attr[updates];
    if (hl_is_on_peer(op) && op->attr[updates + 1] == HAUL_SCOPE_BLOCK)
        HL_WRONG(op, "%s is a peer's, so the scope must be the cluster or wider", hl_describe(op->args[0]));
    if ((only_loads || only_stores) && (order == HAUL_ACQ_REL || order == (only_loads ? HAUL_RELEASE : HAUL_ACQUIRE)))
        HL_WRONG(op, "its order must be relaxed, %s or seq_cst", only_loads ? "acquire" : "release");
    return type;
}

haul_type hl_check_access(const hl_op *op) {
    enum { ANY_VIEW = HL_IN_GLOBAL | HL_IN_SHARED | HL_IN_LOCAL | HL_IN_ACCUMULATOR | HL_IN_PEER };
    if (op->code == HL_FENCE) {
        if (op->attr[0] == HAUL_RELAXED) HL_WRONG(op, "a relaxed fence orders nothing");
        return HAUL_VOID;
    }
    const hl_op *place = op->args[0];
    bool typed = place->code == HL_AT; /* passes move bytes under whatever type suits them */
    switch (op->code) {
    case HL_ADDRESS:
        hl_check_place(op, place, "the place", HL_IN_GLOBAL | HL_IN_SHARED | HL_IN_PEER, 0);
        return place->view->space == HL_SPACE_GLOBAL ? HAUL_U64 : HAUL_U32;
    case HL_LOAD:
        hl_check_place(op, place, "the source", ANY_VIEW, HAUL_READ);
        hl_check_run(op, place, "the source", op->attr[0]);
        return hl_vector(typed ? place->view->element : op->type, (uint32_t)op->attr[0]);
    case HL_LOAD_IF:
        hl_check_place(op, place, "the source", ANY_VIEW, HAUL_READ);
        hl_check_stored(op, op->args[2], hl_vector(place->view->element, hl_lanes(op->args[2]->type)));
        hl_check_run(op, place, "the source", hl_lanes(op->args[2]->type));
        return op->args[2]->type;
    case HL_STORE_IF:
    case HL_STORE:
        hl_check_place(op, place, "the destination", ANY_VIEW, HAUL_WRITE);
        if (typed) hl_check_stored(op, op->args[1], hl_vector(place->view->element, hl_lanes(op->args[1]->type)));
        hl_check_run(op, place, "the destination", hl_lanes(op->args[1]->type));
        return HAUL_VOID;
    default: return check_atomic(op);
    }
}
