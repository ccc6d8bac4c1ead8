/* Adds up the registers that live tiles take, shares the block's registers out among its roles, and reports each team's fullest
 * place. It needs the layouts chosen and the roles split.
 *
 * It counts only where every thread must have all of its tiles at once: at a product, a fold, a load from tensor memory, a write
 * to shared memory or to a view just read, and a loop's head. Between those the assembler interleaves the elements' work. Tiles
 * of indices and of bools, addresses and scalars count for nothing, so the sum is a lower bound, and a kernel that exceeds the
 * limit by it will spill. */
#include "pass/tile/classes.h"
#include "pass/tile/roles.h"
#include "pass/tile/support.h"

#include <string.h>

enum { MOST_NAMED = 8, MOST_EXACT_DEPTH = 6 };

/* The fullest place so far of a role, or of the block. */
typedef struct peak {
    const hl_op *op;
    bool *live;
    int64_t registers;
} peak;

typedef struct counter {
    hl_arena *arena;
    hl_classes classes;
    hl_op_list tiles;
    uint32_t *numbers;        /* by id: one more than the place among those */
    bool *breaks, *continues; /* what is live after the innermost loop, and at its head */
    uint32_t depth;
    peak of_block, *of_role; /* the second is by the id of the role's `if` */
} counter;

static int64_t registers_of(const hl_op *op) { return hl_tile_registers(op->tile); }

static bool *copy_of(const counter *c, const bool *live) { return hl_arena_copy(c->arena, live, c->tiles.count, sizeof *live); }

static void unite(const counter *c, bool *into, const bool *from) {
    for (uint32_t i = 0; i < c->tiles.count; i++) into[i] |= from[i];
}

static bool only_renames(const hl_op *op) {
    return op->code == HL_TAKE || op->code == HL_PERMUTE || op->code == HL_REGROUP || op->code == HL_CUT ||
           op->code == HL_RELABEL;
}

/* A tile that is only another's registers counts for nothing while that lives. */
static bool counts(const counter *c, const bool *live, uint32_t index) {
    for (const hl_op *op = c->tiles.items[index]; live[index] && only_renames(op);) {
        op = op->args[0];
        if (c->numbers[op->id] && live[c->numbers[op->id] - 1]) return false;
    }
    return live[index];
}

static void measure(counter *c, const bool *live, const hl_op *op) {
    int64_t total = 0;
    for (uint32_t i = 0; i < c->tiles.count; i++) total += counts(c, live, i) ? registers_of(c->tiles.items[i]) : 0;
    const hl_op *role = hl_role_around(op->parent);
    peak *fullest = role ? &c->of_role[role->id] : &c->of_block;
    if (total > fullest->registers) *fullest = (peak){op, copy_of(c, live), total};
}

static void set_live(const counter *c, bool *live, const hl_op *op, bool is_live) {
    if (op->code == HL_AT) op = op->args[0];
    if (c->numbers[op->id]) live[c->numbers[op->id] - 1] = is_live;
}

/* Then all of the tile is loaded before any of it is stored. */
static bool is_read_before(const hl_op *write) {
    for (const hl_op *op = write->prev; op && !hl_is_loop(op); op = op->prev)
        if ((op->code == HL_READ_TILE || op->code == HL_READ_TILE_OR) && hl_touches(op, write->args[0]->view->root)) return true;
    return false;
}

static void walk_back(counter *c, bool *live, const hl_region *region);

/* The second time round, what the loop's head needs is known to be live at its end too. */
static void walk_loop(counter *c, bool *live, const hl_op *loop) {
    bool *breaks = c->breaks, *continues = c->continues;
    c->breaks = copy_of(c, live);
    c->continues = copy_of(c, live);
    for (int rounds = ++c->depth > MOST_EXACT_DEPTH ? 1 : 2; rounds > 0; rounds--) {
        walk_back(c, live, loop->regions);
        unite(c, live, c->breaks);
        unite(c, c->continues, live);
    }
    measure(c, live, loop);
    c->depth--;
    c->breaks = breaks;
    c->continues = continues;
}

static void walk_back(counter *c, bool *live, const hl_region *region) {
    size_t bytes = c->tiles.count * sizeof *live;
    for (const hl_op *op = region->last; op; op = op->prev) {
        if (op->code == HL_RETURN) memset(live, 0, bytes);
        if (op->code == HL_BREAK || op->code == HL_CONTINUE) memcpy(live, op->code == HL_BREAK ? c->breaks : c->continues, bytes);
        if (hl_is_loop(op)) walk_loop(c, live, op);
        if (op->code == HL_IF) {
            bool *other = copy_of(c, live);
            walk_back(c, live, &op->regions[0]);
            walk_back(c, other, &op->regions[1]);
            unite(c, live, other);
        }
        if (op->code == HL_AT || op->code == HL_END_PRODUCTS || op->code == HL_ELEMENT_COUNT || op->code == HL_ELEMENT_INDEX)
            continue;
        if (op->code == HL_TAKE && hl_is_in_cells(op->args[0])) measure(c, live, op);
        set_live(c, live, op->code == HL_PUT ? op->args[0] : op, false);
        const hl_view *written = op->code == HL_WRITE_TILE ? op->args[0]->view : NULL;
        if (op->code == HL_FOLD || (written && written->space == HL_SPACE_SHARED)) measure(c, live, op);
        for (uint32_t i = op->code == HL_PUT; i < op->argc; i++) set_live(c, live, op->args[i], true);
        if (op->code == HL_MMA || (op->code == HL_PUT && hl_is_in_cells(op->args[0]) && op->args[0]->home->operand) ||
            (written && written->space == HL_SPACE_GLOBAL && is_read_before(op)))
            measure(c, live, op);
        if (op->code == HL_MMA && op->marks & HL_MARK_FRESH) set_live(c, live, op->args[0], false);
    }
}

static const char *list_tiles(const counter *c, peak at) {
    const char *text = "";
    for (uint32_t named = 0; named <= MOST_NAMED; named++) {
        const hl_op *largest = NULL;
        for (uint32_t i = 0; i < c->tiles.count; i++)
            if (counts(c, at.live, i) && (!largest || registers_of(c->tiles.items[i]) > registers_of(largest)))
                largest = c->tiles.items[i];
        if (!largest) break;
        if (named == MOST_NAMED) return hl_arena_format(c->arena, "%s, and more", text);
        const char *name = largest->name ? hl_arena_format(c->arena, "'%s'", largest->name) : "the tile";
        text = hl_arena_format(c->arena, "%s%s%lld for %s of %s", text, named ? ", " : "", (long long)registers_of(largest), name,
                               hl_describe_loc(largest->kernel, largest->loc, at.op->loc));
        for (uint32_t i = 0; i < c->tiles.count; i++) {
            const hl_op *source = c->tiles.items[i];
            while (source != largest && only_renames(source)) source = source->args[0];
            at.live[i] &= source != largest;
        }
    }
    return text;
}

static void report(hl_unit *unit, const counter *c, peak at, uint32_t limit) {
    if (at.op && at.registers >= limit && unit->cells.shortage)
        hl_throw(&unit->escape, HAUL_ERROR_DOES_NOT_FIT, at.op->loc,
                 "the kernel does not fit %s: %s; in registers, tiles would take %lld of a thread's %u", unit->target->info.name,
                 unit->cells.shortage, (long long)at.registers, limit);
    if (at.op)
        hl_note(unit, at.op->loc, (haul_note){.kind = HAUL_NOTE_REMARK, .slow = at.registers >= limit, .count = at.registers},
                "%stiles take %lld of a thread's %u registers here: %s",
                at.registers >= limit ? "the kernel will spill, since " : "", (long long)at.registers, limit, list_tiles(c, at));
}

void hl_count_registers(hl_unit *unit) {
    haul_kernel *k = unit->k;
    counter c = {.arena = &unit->scratch,
                 hl_find_classes(k, &unit->scratch),
                 .numbers = HL_NEW(&unit->scratch, uint32_t, k->op_count),
                 .of_role = HL_NEW(&unit->scratch, peak, k->op_count)};
    HL_WALK (op, &k->body) {
        if ((op->code != HL_ACCUMULATOR || op->home) &&
            (op->type != HAUL_TILE || op->tile->element == HAUL_BOOL || hl_is_cheap(&c.classes, op)))
            continue;
        HL_PUSH(c.arena, c.tiles, op);
        c.numbers[op->id] = c.tiles.count;
    }
    if (c.tiles.count) walk_back(&c, HL_NEW(c.arena, bool, c.tiles.count), &k->body);
    HL_LIST(hl_share) shares = {0};
    HL_WALK (op, &k->body)
        if (hl_is_role(op)) HL_PUSH(c.arena, shares, ((hl_share){op, c.of_role[op->id].registers, 0}));
    report(unit, &c, c.of_block, hl_share_registers(unit, shares.items, shares.count));
    for (const hl_share *share = shares.items; share < shares.items + shares.count; share++)
        report(unit, &c, c.of_role[share->role->id], share->granted);
}
