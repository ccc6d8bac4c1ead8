/* AMD's exchanges between the lanes of a wave. */
#include "cpu/findings.h"

enum { DWORD = 4, ROW = 16, NO_LANE = HL_MAX_WARP };

static void read_first_lane(hl_warp *w, const hl_point *p, uint64_t lanes) {
    const uint64_t *first = hl_frame_of(w, hl_lowest(lanes));
    HL_EACH_LANE (lane, lanes)
        for (uint32_t i = 0; i < p->results; i++) hl_frame_of(w, lane)[p->results + i] = first[i];
}

static void take_from(hl_warp *w, const hl_point *p, uint64_t lanes, uint32_t lane, uint64_t from, uint32_t operand) {
    from &= w->block->cluster->run->warp_size - 1;
    hl_frame_of(w, lane)[p->results] = lanes & hl_bit((uint32_t)from) ? hl_frame_of(w, (uint32_t)from)[operand] : 0;
}

static void read_lane(hl_warp *w, const hl_point *p, uint64_t lanes) {
    HL_EACH_LANE (lane, lanes) take_from(w, p, lanes, lane, hl_frame_of(w, lane)[1], 0);
}

static void permute(hl_warp *w, const hl_point *p, uint64_t lanes) {
    uint32_t offset = w->frame_offset, last = w->threads->run->warp_size - 1, results = p->results;
    if (lanes == UINT64_MAX) {
#pragma GCC unroll 4
        for (uint32_t lane = 0; lane < HL_MAX_WARP; lane++) {
            uint64_t *frame = w->frames[lane] + offset;
            frame[results] = (w->frames[frame[0] / DWORD % HL_MAX_WARP] + offset)[1];
        }
        return;
    }
    HL_EACH_LANE (lane, lanes) {
        uint64_t *frame = w->frames[lane] + offset, from = frame[0] / DWORD & last;
        frame[results] = lanes >> from & 1 ? w->frames[from][offset + 1] : 0;
    }
}

static _Noreturn void refuse_pattern(hl_warp *w, const hl_point *p, uint64_t lanes, uint64_t pattern) {
    hl_fault fault = {.kind = HAUL_FINDING_ASSERTION,
                      .at = hl_side_of(&w->threads[hl_lowest(lanes)], p),
                      .mend = "branch on haul_on_cpu to a shuffle"};
    HL_FAIL(w->block->cluster, &fault, "the CPU device does not model the pattern of lanes 0x%x on this chip", (unsigned)pattern);
}

/* The second operand of lane `from`. If that lane is not there: 0 under bound control, and otherwise the lane's own first. */
static void take_or_keep(hl_warp *w, const hl_point *p, uint64_t lanes, uint32_t lane, uint32_t from) {
    uint64_t *frame = hl_frame_of(w, lane);
    frame[p->results] = from != NO_LANE && lanes & hl_bit(from) ? hl_frame_of(w, from)[1] : frame[5] & 1 ? 0 : frame[0];
}

/* (old, source, pattern, the rows and the banks that are written, bound control) */
static void move_in_rows(hl_warp *w, const hl_point *p, uint64_t lanes) {
    bool is_cdna = w->block->cluster->run->target->generation == 9;
    HL_EACH_LANE (lane, lanes) {
        uint64_t *frame = hl_frame_of(w, lane);
        uint32_t pattern = (uint32_t)frame[2], n = pattern % ROW, column = lane % ROW, row = lane - column, from;
        if (pattern <= 0xff) from = lane / 4 * 4 + (pattern >> 2 * (lane % 4) & 3);
        else if (pattern - n == 0x120 && n) from = row + (column + ROW - n) % ROW;
        else if (pattern == 0x140) from = row + (ROW - 1 - column);
        else if (pattern == 0x141) from = lane / 8 * 8 + (7 - lane % 8);
        else if (pattern == 0x142 && is_cdna) from = row ? row - 1 : NO_LANE;
        else if (pattern == 0x143 && is_cdna) from = lane >= 32 ? 31 : NO_LANE;
        else if (pattern - n == 0x160 && !is_cdna) from = row + (column ^ n);
        else refuse_pattern(w, p, lanes, pattern);
        if (frame[3] >> lane / ROW & frame[4] >> column / 4 & 1) take_or_keep(w, p, lanes, lane, from);
        else frame[p->results] = frame[0];
    }
}

/* (old, source, two words with a nibble for each column, whether absent lanes are read, bound control) */
static void permute_across_rows(hl_warp *w, const hl_point *p, uint64_t lanes) {
    HL_EACH_LANE (lane, lanes) {
        const uint64_t *frame = hl_frame_of(w, lane);
        uint32_t column = (uint32_t)((frame[3] << 32 | frame[2]) >> 4 * (lane % ROW)) % ROW;
        take_or_keep(w, p, lanes, lane, (lane / ROW ^ 1) * ROW + column);
    }
}

/* The first operand's odd groups of `number` lanes change places with the second's even groups. */
static void swap_groups(hl_warp *w, const hl_point *p, uint64_t lanes) {
    HL_EACH_LANE (lane, lanes) {
        uint32_t is_odd = lane / p->number % 2, other = is_odd ? lane - p->number : lane + p->number;
        uint64_t *frame = hl_frame_of(w, lane), *results = frame + p->results;
        results[is_odd] = frame[is_odd];
        if (lanes & hl_bit(other)) results[!is_odd] = hl_frame_of(w, other)[is_odd];
        else hl_poison((char *)&results[!is_odd], sizeof *results);
    }
}

/* The pattern has five bits each to and, to or and to xor with the lane's number among 32. */
static void swizzle(hl_warp *w, const hl_point *p, uint64_t lanes) {
    uint64_t pattern = hl_frame_of(w, hl_lowest(lanes))[1];
    if (pattern >> 15) refuse_pattern(w, p, lanes, pattern);
    HL_EACH_LANE (lane, lanes)
        take_from(w, p, lanes, lane, (lane & 32) | (((lane & pattern) | pattern >> 5) ^ pattern >> 10) % 32, 0);
}

static void ballot(hl_warp *w, const hl_point *p, uint64_t lanes) {
    uint64_t votes = hl_ballot(w, lanes, 0);
    HL_EACH_LANE (lane, lanes) hl_frame_of(w, lane)[p->results] = votes;
}

enum { EXCHANGE = HL_MODEL_PURE | HL_MODEL_JOINS };

#define AMDGCN "llvm.amdgcn."

const hl_model hl_lane_models[] = {
    {AMDGCN "readfirstlane.*", .together = read_first_lane, .flags = EXCHANGE},
    {AMDGCN "readlane.i32", .together = read_lane, .flags = EXCHANGE},
    {AMDGCN "ds.bpermute", .together = permute, .flags = EXCHANGE},
    {AMDGCN "ds.swizzle", .together = swizzle, .flags = EXCHANGE},
    {AMDGCN "update.dpp.i32", .together = move_in_rows, .flags = EXCHANGE},
    {AMDGCN "permlanex16.i32", .together = permute_across_rows, .flags = EXCHANGE},
    {AMDGCN "permlane#.swap", .together = swap_groups, .flags = EXCHANGE},
    {AMDGCN "ballot.*", .together = ballot, .flags = EXCHANGE},
    {0},
};
