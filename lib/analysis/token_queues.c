/* Which queue each token belongs to. Tokens that flow into one another form a set, and a set has one queue. */
#include "analysis/token_outline.h"

typedef struct sets {
    uint32_t *parent;     /* by step */
    const hl_op **issuer; /* of a set's root: a copy or commit in it */
} sets;

static uint32_t root_of(const sets *s, uint32_t at) {
    while (s->parent[at] != at) at = s->parent[at] = s->parent[s->parent[at]];
    return at;
}

static const char *queue_name(const hl_op *op) {
    return hl_queue_of(op) == HL_QUEUE_COPIES ? "copies" : hl_queue_of(op) == HL_QUEUE_STORES ? "stores" : "products";
}

static void unite(const sets *s, const hl_op *op, uint32_t a, uint32_t b) {
    uint32_t ours = root_of(s, a), theirs = root_of(s, b);
    const hl_op *first = s->issuer[ours], *second = s->issuer[theirs];
    if (first && second && hl_queue_of(first) != hl_queue_of(second)) {
        const char *where = hl_describe_loc(op->kernel, second->loc, op->loc);
        if (first == op)
            HL_WRONG(op, "a token of the wrong queue: this commit is of the %s, and the %s at %s is one of the %s",
                     queue_name(first), hl_op_name(second), where, queue_name(second));
        HL_WRONG(op, "a token of the wrong queue: the %s at %s is one of the %s, and meets here the %s at %s, one of the %s",
                 hl_op_name(second), where, queue_name(second), hl_op_name(first),
                 hl_describe_loc(op->kernel, first->loc, op->loc), queue_name(first));
    }
    s->parent[theirs] = ours;
    if (!first) s->issuer[ours] = second;
}

static void check_wait_read(const sets *s, const hl_outline *o, const hl_token_step *wait) {
    for (uint32_t i = 0; i < wait->argc; i++) {
        const hl_op *issuer = s->issuer[root_of(s, hl_step_arg(o, wait, i))];
        if (issuer && hl_queue_of(issuer) != HL_QUEUE_STORES)
            HL_WRONG(wait->op, "a token of the wrong queue: it waits for stores, and the %s at %s is one of the %s; use wait",
                     hl_op_name(issuer), hl_describe_loc(issuer->kernel, issuer->loc, wait->op->loc), queue_name(issuer));
    }
}

void hl_find_queues(const hl_outline *o, hl_arena *scratch) {
    sets s = {HL_NEW(scratch, uint32_t, o->count), HL_NEW(scratch, const hl_op *, o->count)};
    for (uint32_t at = 1; at < o->count; at++) {
        const hl_token_step *step = &o->steps[at];
        s.parent[at] = at;
        if (!step->holder) continue;
        if (step->own_queue) s.issuer[at] = step->op;
        for (uint32_t i = 0; i < step->argc; i++) unite(&s, step->op, step->holder, hl_step_arg(o, step, i));
    }
    for (hl_token_step *step = o->steps; step < o->steps + o->count; step++) {
        const hl_op *issuer = step->holder ? s.issuer[root_of(&s, step->holder)] : NULL;
        if (issuer) step->token_queue = o->steps[o->step_of[issuer->id]].own_queue;
        if (step->code == HL_WAIT_READ) check_wait_read(&s, o, step);
    }
}
