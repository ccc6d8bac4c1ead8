/* NVIDIA's registers, barriers, warp-wide exchanges and cp.async. */
#include "base/clock.h"
#include "cpu/findings.h"
#include "haul/sync.h"
#include "haul/tile.h"

#include <string.h>

enum { WARP = 32 };
enum { WAITS = 1, COUNTS = 2 };
enum { ALL, ANY, BALLOT };
enum { SIGNED = 1 << 8 }; /* beside a haul_reduction */

static void read_timer(hl_thread *t, const hl_point *p, uint64_t *frame) {
    (void)t;
    frame[p->results] = (uint64_t)(hl_now_ms() * 1e6);
}

static void barrier(hl_warp *w, const hl_point *p, uint64_t lanes) {
    const uint64_t *frame = hl_frame_of(w, hl_lowest(lanes));
    uint32_t warps = p->model->detail & COUNTS ? (uint32_t)frame[1] / WARP : w->block->cluster->run->block_warps;
    hl_barrier_arrive(w, p, lanes, (uint32_t)frame[0], warps, p->model->detail & WAITS);
}

/* The operands are the mask, the value, the lane or distance, and a clamp with a segment mask above it. */
static void shuffle(hl_warp *w, const hl_point *p, uint64_t lanes) {
    HL_EACH_LANE (each, lanes) {
        uint64_t *frame = hl_frame_of(w, each);
        int lane = (int)each, n = (int)(frame[2] % WARP), segment = (int)(frame[3] >> 8) % WARP;
        int first = lane & segment, limit = first | ((int)(frame[3] % WARP) & ~segment), from;
        switch (p->model->detail) {
        case HAUL_SHUFFLE_UP: from = lane - n; break;
        case HAUL_SHUFFLE_DOWN: from = lane + n; break;
        case HAUL_SHUFFLE_XOR: from = lane ^ n; break;
        default: from = first | (n & ~segment); break;
        }
        if (p->model->detail == HAUL_SHUFFLE_UP ? from < limit : from > limit) from = lane;
        if (lanes & hl_bit((uint32_t)from)) frame[p->results] = hl_frame_of(w, (uint32_t)from)[1];
        else hl_poison((char *)&frame[p->results], sizeof *frame);
    }
}

static void vote(hl_warp *w, const hl_point *p, uint64_t lanes) {
    uint64_t votes = hl_ballot(w, lanes, 1);
    uint64_t result = p->model->detail == BALLOT ? votes : p->model->detail == ANY ? votes != 0 : votes == lanes;
    HL_EACH_LANE (lane, lanes) hl_frame_of(w, lane)[p->results] = result;
}

static void elect(hl_warp *w, const hl_point *p, uint64_t lanes) {
    HL_EACH_LANE (lane, lanes) {
        hl_frame_of(w, lane)[p->results] = hl_lowest(lanes);
        hl_frame_of(w, lane)[p->results + 1] = lane == hl_lowest(lanes);
    }
}

static uint32_t combined(uint32_t how, uint32_t x, uint32_t y) {
    uint32_t bias = how & SIGNED ? 1U << 31 : 0;
    switch (how & ~SIGNED) {
    case HAUL_REDUCE_ADD: return x + y;
    case HAUL_REDUCE_MIN: return x + bias < y + bias ? x : y;
    case HAUL_REDUCE_MAX: return x + bias > y + bias ? x : y;
    case HAUL_REDUCE_AND: return x & y;
    case HAUL_REDUCE_OR: return x | y;
    default: return x ^ y;
    }
}

static void reduce(hl_warp *w, const hl_point *p, uint64_t lanes) {
    uint32_t total = (uint32_t)hl_frame_of(w, hl_lowest(lanes))[0];
    HL_EACH_LANE (lane, lanes & (lanes - 1)) total = combined(p->model->detail, total, (uint32_t)hl_frame_of(w, lane)[0]);
    HL_EACH_LANE (lane, lanes) hl_frame_of(w, lane)[p->results] = total;
}

/* Each nibble of the third operand picks one of the others' eight bytes, or with its top bit that byte's sign. */
static void permute_bytes(hl_thread *t, const hl_point *p, uint64_t *frame) {
    (void)t;
    uint64_t bytes = frame[1] << 32 | frame[0], result = 0;
    for (int i = 0; i < 4; i++) {
        uint64_t choice = frame[2] >> 4 * i, byte = bytes >> 8 * (choice & 7) & 0xff;
        result |= (choice & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
    }
    frame[p->results] = result;
}

static void multiply_24(hl_thread *t, const hl_point *p, uint64_t *frame) {
    (void)t;
    frame[p->results] = (frame[0] & 0xffffff) * (frame[1] & 0xffffff);
}

static HL_IN_FULL void copy(hl_thread *t, const hl_point *p, uint64_t *frame) {
    uint32_t bytes = p->number, valid = p->model->detail ? (uint32_t)frame[2] : bytes;
    if (valid > bytes) {
        hl_fault fault = {.kind = HAUL_FINDING_COPY_RULE, .at = hl_side_of(t, p), .mend = "clamp the count of valid bytes"};
        hl_report(t->cluster, &fault, "a copy of %u bytes is told to read %u", bytes, valid);
        valid = bytes;
    }
    uint32_t span = t->block->traced && hl_trace_speaks(t) ? hl_trace_copy(t->warp, p, bytes, (uint32_t)frame[0]) : 0;
    hl_copy_in(t, p, &(hl_lane_copy){frame[1], (uint32_t)frame[0], bytes, valid, bytes, bytes, span});
}

static inline __attribute__((always_inline)) void issue_piece(hl_thread *t, uint64_t to, const char *from) {
    char *host = t->block->shared + to;
    *t->pieces.next++ = (hl_piece){host, from, (int64_t)t->copies.closed + 1};
    memcpy(host, (const uint64_t[]){HL_POISON, HL_POISON}, HL_PIECE_BYTES);
}

static HL_IN_FULL void copy_after_reserving(hl_thread *t, const hl_point *p, uint64_t *frame) {
    hl_pieces_reserve(t);
    hl_copy_piece(t, p, frame);
}

/* The form that bypasses L1 has one size, and its bytes are mostly all valid or none. */
void hl_copy_piece(hl_thread *t, const hl_point *p, uint64_t *frame) {
    uint64_t to = frame[0], from = frame[1], valid = p->model->detail ? frame[2] : HL_PIECE_BYTES;
    if (!hl_is_clear(t->run, p->shared, to) || (to | from) % HL_PIECE_BYTES) copy(t, p, frame);
    else if (t->pieces.next == t->pieces.end) copy_after_reserving(t, p, frame);
    else if (!valid) issue_piece(t, to, hl_zeros);
    else if (valid == HL_PIECE_BYTES && hl_is_clear(t->run, p->global, from)) issue_piece(t, to, hl_host(from));
    else copy(t, p, frame);
}

void hl_commit_pieces(hl_thread *t, const hl_point *p, uint64_t *frame) {
    (void)p, (void)frame;
    hl_queue_commit(&t->copies);
}

static HL_IN_FULL void wait(hl_thread *t, const hl_point *p, uint64_t *frame) {
    if (t->block->traced && hl_trace_speaks(t)) hl_trace_step(t->warp, p, t->warp->time, 0, "pending", (int64_t)frame[0]);
    t->knows.own[HL_COPIES] = hl_queue_wait(t->warp, &t->copies, frame[0]);
    hl_pieces_land(&t->pieces, t->copies.done);
    t->waited = true;
}

/* Where only pieces are in flight, the groups' times are their numbers, and no checker needs to know of the wait. */
void hl_wait_for_pieces(hl_thread *t, const hl_point *p, uint64_t *frame) {
    const hl_copy_queue *queue = &t->copies;
    if (!t->run->is_plain || queue->count || queue->group_times || frame[0] > HL_MAX_WAIT_COUNT) wait(t, p, frame);
    else hl_pieces_land(&t->pieces, (int64_t)queue->groups - (int64_t)frame[0]);
}

#define NVVM "llvm.nvvm."
#define SREG NVVM "read.ptx.sreg."

const hl_model hl_nvidia_models[] = {
    HL_REGISTER_AXES(SREG "tid", HL_REG_THREAD),
    HL_REGISTER_AXES(SREG "ctaid", HL_REG_BLOCK),
    HL_REGISTER_AXES(SREG "nctaid", HL_REG_GRID),
    HL_REGISTER_AXES(SREG "ntid", HL_REG_SHAPE),
    HL_REGISTER(SREG "laneid", HL_REG_LANE),
    HL_REGISTER(SREG "cluster.ctarank", HL_REG_RANK),
    HL_REGISTER(SREG "cluster.nctarank", HL_REG_RANKS),
    {SREG "globaltimer", .alone = read_timer},

    {NVVM "ex2.approx.ftz.f32", hl_approximate, NULL, 0, HL_HW_EXP2},
    {NVVM "lg2.approx.ftz.f", hl_approximate, NULL, 0, HL_HW_LOG2},
    {NVVM "rsqrt.approx.ftz.f", hl_approximate, NULL, 0, HL_HW_RSQRT},
    {NVVM "rcp.approx.ftz.f", hl_approximate, NULL, 0, HL_HW_RCP},
    {NVVM "sqrt.approx.ftz.f", hl_approximate, NULL, 0, HL_HW_SQRT},
    {NVVM "prmt", .alone = permute_bytes},
    {NVVM "mul24.ui", .alone = multiply_24},
    {NVVM "nanosleep", .alone = hl_sleep, .flags = HL_MODEL_PURE},

    {NVVM "barrier.cta.sync.aligned.all", NULL, barrier, HL_MODEL_WHOLE_WARP, WAITS},
    {NVVM "barrier.cta.sync.aligned.count", NULL, barrier, HL_MODEL_WHOLE_WARP, WAITS | COUNTS},
    {NVVM "barrier.cta.arrive.aligned.count", NULL, barrier, HL_MODEL_WHOLE_WARP, COUNTS},
    {NVVM "barrier.cluster.arrive", NULL, hl_cluster_arrive, HL_MODEL_WHOLE_WARP | HL_MODEL_UNALIGNED, 0},
    {NVVM "barrier.cluster.arrive.aligned", NULL, hl_cluster_arrive, HL_MODEL_WHOLE_WARP, 0},
    {NVVM "barrier.cluster.wait", NULL, hl_cluster_wait, HL_MODEL_WHOLE_WARP | HL_MODEL_UNALIGNED, 0},
    {NVVM "barrier.cluster.wait.aligned", NULL, hl_cluster_wait, HL_MODEL_WHOLE_WARP, 0},
    {NVVM "bar.warp.sync", NULL, hl_warp_barrier, HL_MODEL_MASKED | HL_MODEL_PURE, 0},

    {NVVM "shfl.sync.idx.i32", NULL, shuffle, HL_MODEL_MASKED | HL_MODEL_PURE, HAUL_SHUFFLE_INDEX},
    {NVVM "shfl.sync.idx.f32", NULL, shuffle, HL_MODEL_MASKED | HL_MODEL_PURE, HAUL_SHUFFLE_INDEX},
    {NVVM "shfl.sync.up.i32", NULL, shuffle, HL_MODEL_MASKED | HL_MODEL_PURE, HAUL_SHUFFLE_UP},
    {NVVM "shfl.sync.up.f32", NULL, shuffle, HL_MODEL_MASKED | HL_MODEL_PURE, HAUL_SHUFFLE_UP},
    {NVVM "shfl.sync.down.i32", NULL, shuffle, HL_MODEL_MASKED | HL_MODEL_PURE, HAUL_SHUFFLE_DOWN},
    {NVVM "shfl.sync.down.f32", NULL, shuffle, HL_MODEL_MASKED | HL_MODEL_PURE, HAUL_SHUFFLE_DOWN},
    {NVVM "shfl.sync.bfly.i32", NULL, shuffle, HL_MODEL_MASKED | HL_MODEL_PURE, HAUL_SHUFFLE_XOR},
    {NVVM "shfl.sync.bfly.f32", NULL, shuffle, HL_MODEL_MASKED | HL_MODEL_PURE, HAUL_SHUFFLE_XOR},
    {NVVM "vote.all.sync", NULL, vote, HL_MODEL_MASKED | HL_MODEL_PURE, ALL},
    {NVVM "vote.any.sync", NULL, vote, HL_MODEL_MASKED | HL_MODEL_PURE, ANY},
    {NVVM "vote.ballot.sync", NULL, vote, HL_MODEL_MASKED | HL_MODEL_PURE, BALLOT},
    {NVVM "elect.sync", NULL, elect, HL_MODEL_MASKED, 0},
    {NVVM "redux.sync.add", NULL, reduce, HL_MODEL_MASKED_SECOND | HL_MODEL_PURE, HAUL_REDUCE_ADD},
    {NVVM "redux.sync.min", NULL, reduce, HL_MODEL_MASKED_SECOND | HL_MODEL_PURE, HAUL_REDUCE_MIN | SIGNED},
    {NVVM "redux.sync.max", NULL, reduce, HL_MODEL_MASKED_SECOND | HL_MODEL_PURE, HAUL_REDUCE_MAX | SIGNED},
    {NVVM "redux.sync.umin", NULL, reduce, HL_MODEL_MASKED_SECOND | HL_MODEL_PURE, HAUL_REDUCE_MIN},
    {NVVM "redux.sync.umax", NULL, reduce, HL_MODEL_MASKED_SECOND | HL_MODEL_PURE, HAUL_REDUCE_MAX},
    {NVVM "redux.sync.and", NULL, reduce, HL_MODEL_MASKED_SECOND | HL_MODEL_PURE, HAUL_REDUCE_AND},
    {NVVM "redux.sync.or", NULL, reduce, HL_MODEL_MASKED_SECOND | HL_MODEL_PURE, HAUL_REDUCE_OR},
    {NVVM "redux.sync.xor", NULL, reduce, HL_MODEL_MASKED_SECOND | HL_MODEL_PURE, HAUL_REDUCE_XOR},

    {NVVM "cp.async.cg.shared.global.#", hl_copy_piece, NULL, HL_MODEL_COPIES, false},
    {NVVM "cp.async.cg.shared.global.#.s", hl_copy_piece, NULL, HL_MODEL_COPIES, true},
    {NVVM "cp.async.ca.shared.global.#", copy, NULL, HL_MODEL_COPIES, false},
    {NVVM "cp.async.ca.shared.global.#.s", copy, NULL, HL_MODEL_COPIES, true},
    {NVVM "cp.async.commit.group", .alone = hl_commit_pieces},
    {NVVM "cp.async.wait.group", hl_wait_for_pieces, NULL, HL_MODEL_COPIES, 0},
    {0},
};
