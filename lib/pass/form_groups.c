/* Checks the groups that the user commits, and commits the copies that are awaited without one. It is the same for every chip.
 * Afterwards no wait meets a copy that is in no group. */
#include "analysis/token_flow.h"
#include "pass/passes.h"

typedef struct grouper {
    hl_unit *unit;
    hl_queue queue;
    const uint8_t *queues;
    uint32_t *position; /* by id: the order of the text */
    bool *awaited;      /* by id: a variable that reaches a wait; a copy that some wait needs as the last of its region */
    hl_op **next_set;   /* by id: chains each variable to its assignments */
    hl_op_list copies, leaves, work;
    const hl_op *commit, *counted_wait; /* the first of each that the user wrote */
} grouper;

static bool is_commit(const hl_op *op) { return op->code == HL_COMMIT || op->code == HL_COMMIT_STORES; }
static bool is_copy(const hl_op *op) { return hl_queue_of(op) && hl_effects(op) & HL_IS_ASYNC; }
static bool is_token_wait(const hl_op *op) { return op->code == HL_WAIT || op->code == HL_WAIT_READ; }
static const char *line_of(const hl_op *op, const hl_op *from) { return hl_describe_loc(op->kernel, op->loc, from->loc); }

static hl_flow *follow(const grouper *g) {
    const haul_kernel *k = g->unit->k;
    hl_flow *flows = HL_NEW(&g->unit->scratch, hl_flow, k->op_count);
    HL_WALK (op, &k->body) {
        if (is_token_wait(op)) flows[op->id].role = HL_ROLE_WAIT;
        else if (hl_queue_of(op) == g->queue && op->type == HAUL_TOKEN)
            flows[op->id].role = is_commit(op) ? HL_ROLE_COMMIT : HL_ROLE_ISSUE;
    }
    hl_follow_tokens(k, flows, &g->unit->scratch);
    return flows;
}

static bool lists(const hl_op *commit, const hl_op *token) {
    for (uint32_t i = 0; i < commit->argc; i++)
        if (commit->args[i] == token) return true;
    return false;
}

static _Noreturn void reject_closed(const hl_op *commit, const hl_op *copy, const hl_op *group) {
    if (is_commit(copy)) HL_WRONG(commit, "it lists the group of %s; a commit lists copies", line_of(copy, commit));
    const char *made = line_of(copy, commit), *closed = line_of(group, commit);
    if (group->marks & HL_MARK_PLACED)
        HL_WRONG(commit, "the copy at %s is already in the group that haul closed at %s for an earlier wait", made, closed);
    if (lists(group, copy))
        HL_WRONG(commit, "the copy at %s is claimed by two groups: the commit at %s lists it too", made, closed);
    HL_WRONG(commit,
             "the copy at %s is already in the group of the commit at %s, which closes every copy issued before it, listed or "
             "not; commit copies in the order of issue",
             made, closed);
}

static void check_commit(const grouper *g, const hl_flow *flows, const hl_op *commit) {
    const hl_op *latest = NULL;
    for (uint32_t i = 0; i < commit->argc; i++) {
        const hl_op *token = commit->args[i];
        const hl_flow *flow = &flows[token->id];
        if (is_commit(token)) reject_closed(commit, token, NULL);
        if (flow->listed_again == commit && flow->group) reject_closed(commit, token, flow->group);
        if (!is_copy(token) && flow->listed_closed && !flow->listed_open)
            reject_closed(commit, flow->listed_closed, flows[flow->listed_closed->id].group);
        if (!is_copy(token)) continue;
        if (latest && g->position[token->id] < g->position[latest->id])
            HL_WRONG(commit, "it lists the copy at %s before the copy at %s, against the order of issue", line_of(latest, commit),
                     line_of(token, commit));
        latest = token;
    }
}

/* Notes what a wait or an awaited assignment needs. Of several copies in one region only the last needs a commit after it. */
static void await_tokens(grouper *g, hl_op *const *tokens, uint32_t count) {
    hl_arena *scratch = &g->unit->scratch;
    g->leaves.count = 0;
    for (uint32_t i = 0; i < count; i++) HL_PUSH(scratch, g->leaves, tokens[i]);
    hl_op *last[HL_MAX_NESTING + 1] = {0}; /* the tokens are all in scope, so a depth names a region */
    for (uint32_t i = 0; i < g->leaves.count; i++) {
        hl_op *token = g->leaves.items[i];
        if (g->queues[token->id] != g->queue || g->awaited[token->id]) continue;
        if (token->code == HL_TOKEN_JOIN) {
            g->awaited[token->id] = true;
            for (uint32_t j = 0; j < token->argc; j++) HL_PUSH(scratch, g->leaves, token->args[j]);
        } else if (token->code == HL_GET && !g->awaited[token->args[0]->id]) {
            g->awaited[token->args[0]->id] = true;
            HL_PUSH(scratch, g->work, token->args[0]);
        }
    }
    for (uint32_t i = 0; i < g->leaves.count; i++) {
        hl_op *token = g->leaves.items[i];
        if (token->code == HL_TOKEN_JOIN) g->awaited[token->id] = false;
        if (g->queues[token->id] != g->queue || !is_copy(token)) continue;
        hl_op **slot = &last[token->parent->depth];
        if (!*slot || g->position[token->id] > g->position[(*slot)->id]) *slot = token;
    }
    for (size_t depth = 0; depth < HL_COUNT(last); depth++)
        if (last[depth]) g->awaited[last[depth]->id] = true;
}

static void survey(grouper *g) {
    uint32_t position = 0;
    HL_WALK (op, &g->unit->k->body) {
        g->position[op->id] = position++;
        if (op->code == HL_SET && op->args[0]->type == HAUL_TOKEN) {
            g->next_set[op->id] = g->next_set[op->args[0]->id];
            g->next_set[op->args[0]->id] = op;
        }
        if (is_token_wait(op)) await_tokens(g, op->args, op->argc);
        if (hl_queue_of(op) != g->queue) continue;
        if (is_copy(op)) HL_PUSH(&g->unit->scratch, g->copies, op);
        else if (is_commit(op)) g->commit = g->commit ? g->commit : op;
        else g->counted_wait = g->counted_wait ? g->counted_wait : op;
    }
    while (g->work.count)
        for (hl_op *set = g->work.items[--g->work.count]; set; set = g->next_set[set->id])
            await_tokens(g, &set->args[set->argc - 1], 1);
}

/* Whether a commit after `op` may as well come at the end of its region. */
static bool can_delay(const grouper *g, const hl_op *op) {
    for (const hl_op *later = op->next; later; later = hl_walk_next(later, op->parent))
        if (is_token_wait(later) || hl_queue_of(later) == g->queue || hl_effects(later) & HL_IS_ENDS_REGION) return false;
    return true;
}

/* A guarded copy is committed after its `if`, so that every path commits as many groups and later counts stay high. */
static void place_commit(const grouper *g, hl_op *copy) {
    if (g->counted_wait)
        HL_WRONG(g->counted_wait,
                 "it counts the groups that you commit, but the copy at %s is awaited with no commit, so haul would "
                 "add one; commit that copy yourself, or wait on tokens only",
                 line_of(copy, g->counted_wait));
    hl_op *after = copy;
    while (after->parent->owner && after->parent->owner->code == HL_IF && can_delay(g, after)) after = after->parent->owner;
    if (after->next && after->next->marks & HL_MARK_PLACED && hl_queue_of(after->next) == g->queue) return;
    hl_emitter e = hl_after(after);
    e.loc = copy->loc;
    hl_emit(&e, g->queue == HL_QUEUE_COPIES ? HL_COMMIT : HL_COMMIT_STORES, HAUL_TOKEN, 0, NULL)->marks = HL_MARK_PLACED;
    if (hl_target_has(g->unit->target, HL_HAS_GROUPS))
        hl_note(g->unit, copy->loc, (haul_note){.kind = HAUL_NOTE_COMMIT}, "haul commits a group after this %s%s",
                hl_op_name(copy), after == copy ? "" : ", outside its if");
}

static void form_queue(hl_unit *unit, const uint8_t *queues, hl_queue queue) {
    uint32_t ops = unit->k->op_count;
    grouper g = {.unit = unit, .queue = queue, .queues = queues};
    g.position = HL_NEW(&unit->scratch, uint32_t, ops);
    g.awaited = HL_NEW(&unit->scratch, bool, ops);
    g.next_set = HL_NEW(&unit->scratch, hl_op *, ops);
    survey(&g);
    const hl_flow *flows = g.commit ? follow(&g) : NULL;
    for (uint32_t i = 0; i < g.copies.count; i++) {
        hl_op *copy = g.copies.items[i];
        if (g.awaited[copy->id] && (!flows || flows[copy->id].awaited_open)) place_commit(&g, copy);
    }
    if (!flows) return;
    if (unit->k->op_count != ops) flows = follow(&g);
    HL_WALK (op, &unit->k->body)
        if (is_commit(op) && hl_queue_of(op) == queue) check_commit(&g, flows, op);
}

void hl_form_groups(hl_unit *unit) {
    const uint8_t *queues = hl_token_queues(unit->k, &unit->scratch);
    form_queue(unit, queues, HL_QUEUE_COPIES);
    form_queue(unit, queues, HL_QUEUE_STORES);
    /* The lists have been checked, and mean nothing more. */
    HL_WALK (op, &unit->k->body)
        if (is_commit(op)) op->argc = 0;
}
