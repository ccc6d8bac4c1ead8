/* AMD's load to LDS, as the user writes it. Everything is in bytes, so that one rule describes every transfer. */
#include "conformance/cases.h"

#include <string.h>

enum { THREADS = 128, SOURCE_BYTES = 4096, UNTOUCHED = 0xee };

typedef struct gather {
    haul_type transfer;
    uint32_t flags;
    int64_t bytes, pitch; /* of a transfer, and between lanes in shared memory */
    array *source, *offsets;
    haul_value *shared;
} gather;

static void begin(trial *t) {
    set_shape(t, THREADS, 1);
    needs(t, t->target->engines & HAUL_ENGINE_LDS_DMA);
    t->engines = HAUL_ENGINE_LDS_DMA;
}

/* In the buffer form some lanes read before the source, or past it. */
static gather prepare(trial *t, const char *transfer, uint32_t flags) {
    gather g = {.transfer = haul_type_from_name(transfer), .flags = flags};
    g.bytes = haul_type_size(g.transfer);
    g.pitch = g.bytes > 4 ? 16 : 4;
    g.source = aligned_input(t, HAUL_U8, SOURCE_BYTES);
    g.offsets = input(t, HAUL_I32, THREADS);
    int64_t unit = g.bytes > 4 ? 16 : g.bytes, units = SOURCE_BYTES / unit;
    const int64_t outside[] = {-1, units, -units, 50 * units};
    SET_ALL(g.offsets, unit * (flags & HAUL_GATHER_BUFFER && i % 8 < 4 && i % 3 == 0 ? outside[i % 8]
                               : i == 5                                              ? units - 1
                                                                                     : draw(t, units)));
    g.shared = haul_shared_1d(t->b, text_of(t, "to%u", t->arrays.count), HAUL_U8, THREADS * g.pitch);
    fill_shared(t, g.shared, THREADS * g.pitch, UNTOUCHED);
    return g;
}

static haul_value *issue(trial *t, const gather *g, haul_value *offset) {
    haul_builder *b = t->b;
    haul_value *to = AT(g->shared, MUL(MUL(haul_warp_id(b), haul_warp_size(b)), INT(g->pitch)));
    haul_value *from = AT(g->source->view, haul_assume_multiple(b, offset, g->bytes > 4 ? 16 : g->bytes));
    return haul_gather_to_lds(b, to, from, g->transfer, g->flags);
}

static number gathered_byte(const gather *g, int64_t index) {
    int64_t within = index % g->pitch, offset = (int64_t)element(g->offsets, index / g->pitch);
    if (within >= g->bytes) return g->bytes == 12 ? UNTOUCHED : 0;
    return offset < 0 || offset >= SOURCE_BYTES ? 0 : element(g->source, offset + within);
}

static array *record_gather(trial *t, const gather *g) {
    return record_shared(t, g->shared, THREADS * g->pitch, text_of(t, "%ld bytes", g->bytes));
}

static void check_transfers(trial *t, haul_builder *b, const char *const *transfers, int count) {
    uint32_t flags = (uint32_t)t->variant;
    gather all[4];
    haul_value *tokens[4];
    for (int n = 0; n < count; n++) all[n] = prepare(t, transfers[n], flags);
    haul_barrier(b);
    for (int n = 0; n < count; n++) tokens[n] = issue(t, &all[n], load_item(t, all[n].offsets, 1));
    if (flags & HAUL_GATHER_ASYNC) haul_wait(b, tokens, (uint32_t)count);
    haul_barrier(b);
    for (int n = 0; n < count; n++) EXPECT_ALL(record_gather(t, &all[n]), gathered_byte(&all[n], i));
}

/* The variant is the flags. */
void gathers(trial *t, haul_builder *b) {
    begin(t);
    check_transfers(t, b, (const char *[]){"u8", "i16", "f32", "f16x2"}, 4);
}

void wide_gathers(trial *t, haul_builder *b) {
    begin(t);
    needs(t, strcmp(t->target->name, "gfx950") == 0);
    check_transfers(t, b, (const char *[]){"f32x3", "bf16x8"}, 2);
}

/* Each arm has its own destination, so merging the two into one instruction would be wrong. */
void gathers_in_both_arms(trial *t, haul_builder *b) {
    begin(t);
    uint32_t flags = t->variant ? HAUL_GATHER_BUFFER : 0;
    gather arms[] = {prepare(t, "u32", flags), {0}};
    arms[1] = prepare(t, "u32", flags);
    haul_value *offsets[] = {load_item(t, arms[0].offsets, 1), load_item(t, arms[1].offsets, 1)};
    haul_barrier(b);
    HAUL_IF (b, EQ(REM(t->thread, INT(5)), INT(0))) {
        issue(t, &arms[0], offsets[0]);
        haul_else(b);
        issue(t, &arms[1], offsets[1]);
    }
    haul_barrier(b);
    for (int arm = 0; arm < 2; arm++)
        EXPECT_ALL(record_gather(t, &arms[arm]), (i / 4 % 5 != 0) == arm ? gathered_byte(&arms[arm], i) : UNTOUCHED);
}

/* Each thread reads its own bytes with no barrier: after the wait that haul places, and then after each of two marks. */
void gathers_in_both_modes(trial *t, haul_builder *b) {
    begin(t);
    gather all[3];
    haul_value *offsets[3];
    for (int n = 0; n < 3; n++) {
        all[n] = prepare(t, "u32", n ? HAUL_GATHER_ASYNC : 0);
        offsets[n] = load_item(t, all[n].offsets, 1);
    }
    haul_barrier(b);
    for (int n = 0; n < 3; n++) {
        issue(t, &all[n], offsets[n]);
        if (n) haul_mark(b);
    }
    for (int n = 0; n < 3; n++) {
        if (n) haul_wait_marks(b, 2 - n);
        EXPECT(haul_load_vector(b, AT(all[n].shared, MUL(t->thread, INT(4))), 4), gathered_byte(&all[n], i));
    }
}
