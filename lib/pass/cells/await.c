/* Places the waits of tensor memory, once the code has its final order.
 *
 * Loads that follow each other share one wait, before the first use of any of them, and so do stores. Each such run lies between
 * the two fences that let a barrier order it.
 *
 * tcgen05 has no wait by count. So a warp's commits arrive on its own two mbarriers in turn, and a variable counts them. Each
 * commit first waits for the one before the last, which keeps a parity enough to name either of the latest two. A warp that has
 * committed nothing passes every wait at once. */
#include "haul/tensor_memory.h"
#include "pass/cells/cells.h"

typedef struct awaiter {
    hl_unit *unit;
    hl_op *commits; /* a variable: a u32, which may wrap */
    hl_op *own;     /* the bytes before the warp's mbarriers */
} awaiter;

static hl_op *mbarrier_of(const awaiter *a, hl_emitter *e, hl_op *number) {
    enum { MBARRIER_BYTES = 8 };
    hl_op *array = a->unit->cells.mbarriers, *slot = hl_convert(e, HAUL_I32, hl_binary_int(e, HL_AND, number, 1));
    hl_op *place =
        HL_EMIT(e, HL_OFFSET, HAUL_PLACE, array, hl_binary(e, HL_ADD, a->own, hl_binary_int(e, HL_MUL, slot, MBARRIER_BYTES)));
    place->view = array->view;
    return place;
}

/* Returns its mbarrier. */
static hl_op *await_commit(const awaiter *a, hl_emitter *e, hl_op *commits, int64_t back) {
    hl_op *number = hl_binary_int(e, HL_SUB, commits, back), *mbarrier = mbarrier_of(a, e, number);
    HL_EMIT(e, HL_MBAR_WAIT, HAUL_VOID, mbarrier, hl_binary_int(e, HL_SHR, number, 1))->marks = HL_MARK_PLACED;
    return mbarrier;
}

static hl_op *count_commits(void *context, hl_emitter *e, hl_op *op) {
    const awaiter *a = context;
    if (op->code == HL_COMMIT_IN_TURN) {
        hl_op *commits = hl_get(e, a->commits), *mbarrier = await_commit(a, e, commits, 2);
        hl_set(e, a->commits, hl_binary_int(e, HL_ADD, commits, 1));
        hl_emitter one = hl_when(e, hl_emit(e, HL_ELECT, HAUL_BOOL, 0, NULL));
        HL_EMIT(&one, HL_TCGEN_COMMIT, HAUL_VOID, mbarrier, hl_i32(e, 0));
        return NULL;
    }
    if ((op->code != HL_WAIT_COUNT && op->code != HL_COMMIT_GROUP) || op->attr[0] != HL_QUEUE_PRODUCTS) return op;
    /* The commit before the last two has been awaited already. */
    if (op->code == HL_WAIT_COUNT && op->attr[1] < 2) await_commit(a, e, hl_get(e, a->commits), 1 + op->attr[1]);
    return NULL;
}

static const hl_op *base_of(const hl_op *address, int64_t *out_offset) {
    for (*out_offset = 0; address->code == HL_ADD && hl_is_const(address->args[1]); address = address->args[0])
        *out_offset += address->args[1]->attr[0];
    return address;
}

/* Two stores that are in flight together must not meet. */
static bool lies_beyond(const hl_op *store, const hl_op *before) {
    int64_t own, other, columns = haul_type_size(before->args[1]->type) / HL_CELL_BYTES << (before->attr[0] != HAUL_CELLS_ROWS);
    return store->attr[0] == before->attr[0] && base_of(store->args[0], &own) == base_of(before->args[0], &other) &&
           own >= other + columns;
}

static bool ends_run(const hl_op *op, const hl_op *last, const bool *is_pending) {
    if (op->code == last->code) return op != last && op->code == HL_TCGEN_STORE && !lies_beyond(op, last);
    for (uint32_t i = 0; i < op->argc; i++)
        if (is_pending[op->args[i]->id]) return true;
    return !hl_is_pure(op) && op->code != HL_GET && op->code != HL_SET && op->code != HL_GUARD;
}

/* Returns the op after the run that `first` begins, or NULL. */
static hl_op *enclose_run(hl_op *first, bool *is_pending) {
    hl_emitter before = hl_before(first);
    hl_emit(&before, HL_TCGEN_ACQUIRE, HAUL_VOID, 0, NULL);
    hl_op *end = first;
    for (const hl_op *last = first; end && !ends_run(end, last, is_pending); end = end->next) {
        is_pending[end->id] = end->code == HL_TCGEN_LOAD;
        if (end->code == first->code) last = end;
    }
    for (const hl_op *op = first; op != end; op = op->next) is_pending[op->id] = false;
    hl_emitter after = {first->kernel, first->parent, end, first->loc};
    hl_emit(&after, first->code == HL_TCGEN_LOAD ? HL_TCGEN_AWAIT_LOADS : HL_TCGEN_AWAIT_STORES, HAUL_VOID, 0, NULL);
    hl_emit(&after, HL_TCGEN_RELEASE, HAUL_VOID, 0, NULL);
    return end;
}

static void enclose_runs(const hl_region *region, bool *is_pending) {
    for (hl_op *op = region->first; op;) {
        for (uint32_t i = 0; i < hl_region_count(op); i++) enclose_runs(&op->regions[i], is_pending);
        op = op->code == HL_TCGEN_LOAD || op->code == HL_TCGEN_STORE ? enclose_run(op, is_pending) : op->next;
    }
}

void hl_await_cells(hl_unit *unit) {
    enum { WARP_BYTES = 16 };
    haul_kernel *k = unit->k;
    if (!unit->cells.columns) return;
    enclose_runs(&k->body, HL_NEW(&unit->scratch, bool, k->op_count));
    awaiter a = {unit, NULL, NULL};
    hl_emitter top = {k, &k->body, k->body.first, k->loc};
    a.commits = hl_var(&top, hl_int(k, HAUL_U32, 0));
    a.own = hl_binary_int(&top, HL_MUL, hl_emit(&top, HL_WARP_ID, HAUL_I32, 0, NULL), WARP_BYTES);
    hl_rewrite(k, count_commits, &a);
}
