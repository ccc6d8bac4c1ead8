/* Which queue each token belongs to. Tokens that flow into one another form a set, and a set has one queue. */
#include "analysis/token_flow.h"

typedef struct sets {
    uint32_t *parent;
    const hl_op **issuer; /* of a set's root: a copy or commit in it */
} sets;

static uint32_t root_of(const sets *s, uint32_t id) {
    while (s->parent[id] != id) id = s->parent[id] = s->parent[s->parent[id]];
    return id;
}

static const char *queue_name(const hl_op *op) { return hl_queue_of(op) == HL_QUEUE_COPIES ? "copies" : "stores"; }

static void unite(const sets *s, const hl_op *op, const hl_op *a, const hl_op *b) {
    if (b->code == HL_TOKEN_NONE) return;
    uint32_t ours = root_of(s, a->id), theirs = root_of(s, b->id);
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

uint8_t *hl_token_queues(const haul_kernel *k, hl_arena *scratch) {
    sets s = {HL_NEW(scratch, uint32_t, k->op_count), HL_NEW(scratch, const hl_op *, k->op_count)};
    for (uint32_t id = 0; id < k->op_count; id++) s.parent[id] = id;
    HL_WALK (op, &k->body) {
        if (op->code == HL_SET && op->args[0]->type == HAUL_TOKEN) unite(&s, op, op->args[0], op->args[1]);
        if (op->type != HAUL_TOKEN) continue;
        if (hl_queue_of(op)) s.issuer[op->id] = op;
        for (uint32_t i = 0; i < op->argc; i++)
            if (op->args[i]->type == HAUL_TOKEN) unite(&s, op, op, op->args[i]);
    }
    uint8_t *queues = HL_NEW(scratch, uint8_t, k->op_count);
    for (uint32_t id = 0; id < k->op_count; id++) {
        const hl_op *issuer = s.issuer[root_of(&s, id)];
        if (issuer) queues[id] = (uint8_t)hl_queue_of(issuer);
    }
    HL_WALK (op, &k->body)
        for (uint32_t i = 0; op->code == HL_WAIT_READ && i < op->argc; i++) {
            const hl_op *issuer = s.issuer[root_of(&s, op->args[i]->id)];
            if (issuer && hl_queue_of(issuer) != HL_QUEUE_STORES)
                HL_WRONG(op, "a token of the wrong queue: it waits for stores, and the %s at %s is one of the copies; use wait",
                         hl_op_name(issuer), hl_describe_loc(op->kernel, issuer->loc, op->loc));
        }
    return queues;
}
