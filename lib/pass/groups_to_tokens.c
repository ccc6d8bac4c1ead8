/* On a chip that counts instructions a group is nothing but its last copy, since copies complete in order. This replaces each
 * commit by the token of the latest copy, and each wait by count by a wait on the token of the group that far back. It needs
 * legal copies. */
#include "analysis/token_flow.h"
#include "pass/passes.h"

typedef struct queue {
    hl_op *latest;             /* a variable */
    hl_op *groups[HL_NO_WAIT]; /* variables: the last group committed, the one before, and so on */
    uint32_t depth;
} queue;

static uint32_t groups_back(const hl_op *wait) { return (uint32_t)hl_min(wait->attr[0], HL_MAX_WAIT_COUNT); }

static hl_op *visit(void *context, hl_emitter *e, hl_op *op) {
    const queue *q = (const queue *)context + hl_queue_of(op);
    if (!q->latest) return op;
    if (hl_effects(op) & HL_IS_ASYNC) {
        hl_emitter after = hl_after(op);
        hl_set(&after, q->latest, op);
        return op;
    }
    if (op->type == HAUL_VOID) return HL_EMIT(e, HL_WAIT, HAUL_VOID, hl_get(e, q->groups[groups_back(op)]));
    hl_op *token = hl_get(e, q->latest);
    for (uint32_t i = q->depth; i-- > 0;) hl_set(e, q->groups[i], i ? hl_get(e, q->groups[i - 1]) : token);
    return token;
}

void hl_groups_to_tokens(hl_unit *unit) {
    if (hl_target_has(unit->target, HL_HAS_GROUPS)) return;
    queue queues[HL_QUEUE_PRODUCTS + 1] = {0};
    HL_WALK (op, &unit->k->body) {
        if (!hl_queue_of(op) || hl_effects(op) & HL_IS_ASYNC) continue;
        queue *q = &queues[hl_queue_of(op)];
        if (!q->latest) q->latest = hl_token_variable(unit->k);
        while (op->type == HAUL_VOID && q->depth <= groups_back(op)) q->groups[q->depth++] = hl_token_variable(unit->k);
    }
    hl_rewrite(unit->k, visit, queues);
}
