/* AMD's registers, copies to and from LDS, and counters. A wave has one set of counters and runs in lockstep, so a
 * copy or a wait is one instruction for all the lanes that run it together, and orders them. */
#include "cpu/findings.h"

#include <string.h>

enum { DWORD = 4 };

static void point_to_implicit(hl_thread *t, const hl_point *p, uint64_t *frame) {
    frame[p->results] = (uintptr_t)t->cluster->run->implicit_arguments;
}

/* The set bits of one half of a mask that stand for lower lanes, and an addend. */
static void count_lower(hl_thread *t, const hl_point *p, uint64_t *frame) {
    frame[p->results] = frame[1] + hl_count_of(frame[0] << p->model->detail & (hl_bit(t->lane) - 1));
}

/* Each byte of the third operand picks one of the others' eight bytes, the sign of an odd one, zeros or ones. */
static void permute_bytes(hl_thread *t, const hl_point *p, uint64_t *frame) {
    (void)t;
    uint64_t bytes = frame[0] << 32 | frame[1], result = 0;
    for (int i = 0; i < 4; i++) {
        uint64_t choice = frame[2] >> 8 * i & 0xff, byte = choice > 12 ? 0xff : 0;
        if (choice < 8) byte = bytes >> 8 * choice & 0xff;
        else if (choice < 12) byte = (bytes >> (16 * (choice - 8) + 15) & 1) * 0xff;
        result |= byte << 8 * i;
    }
    frame[p->results] = result;
}

static void extract_bits(hl_thread *t, const hl_point *p, uint64_t *frame) {
    (void)t;
    frame[p->results] = frame[0] >> frame[1] % 32 & (hl_bit(frame[2] % 32) - 1);
}

static void barrier(hl_warp *w, const hl_point *p, uint64_t lanes) {
    hl_barrier_arrive(w, p, lanes, 0, w->block->cluster->run->block_warps, true);
}

/* Copies */

/* The destination of a DMA is one scalar register: the hardware takes the first lane's, whatever the others hold. */
static uint32_t uniform_destination(hl_warp *w, const hl_point *p, uint64_t lanes) {
    uint32_t first = hl_lowest(lanes), base = (uint32_t)hl_frame_of(w, first)[1];
    HL_EACH_LANE (lane, lanes) {
        uint32_t own = (uint32_t)hl_frame_of(w, lane)[1];
        if (own == base) continue;
        hl_fault fault = {HAUL_FINDING_COPY_RULE,
                          hl_side_of(&w->threads[lane], p),
                          hl_side_of(&w->threads[first], p),
                          hl_search_shared(&w->threads[first], p, p->shared, base, 1),
                          own,
                          "give the whole wave one destination, since each lane writes at its own distance from that"};
        hl_report(w->block->cluster, &fault,
                  "is lane %u's destination, but not lane %u's, and it must be the same across the wave", lane, first);
        return base;
    }
    return base;
}

/* One lane of a DMA. It fills a dword at least, and lies a dword or four from the next. */
static hl_lane_copy dma_lane(uint32_t base, uint32_t lane, uint64_t from, uint64_t size) {
    uint32_t stride = size > DWORD ? 4 * DWORD : DWORD, valid = (uint32_t)hl_min((int64_t)size, stride);
    return (hl_lane_copy){from, base + lane * stride, (uint32_t)hl_max(valid, DWORD), valid, DWORD, 1, 0};
}

static void issue(hl_warp *w, const hl_point *p, uint64_t lanes, uint32_t lane, hl_lane_copy *copy) {
    if (w->block->traced && lane == hl_lowest(lanes))
        copy->span = hl_trace_copy(w, p, (uint64_t)copy->bytes * hl_count_of(lanes), copy->to);
    hl_copy_in(&w->threads[lane], p, copy);
}

/* How many of `most` neighbours, from `first` on, have one destination and sources that go up by `step`. */
static uint32_t count_alike(const hl_warp *w, uint32_t first, uint32_t most, uint64_t step) {
    uint64_t *const *frames = w->frames + first;
    size_t at = w->frame_offset, count = 1;
    uint64_t source = frames[0][at], destination = frames[0][at + 1];
#pragma GCC unroll 4
    for (; count < most; count++)
        if (frames[count][at] != (source += step) || frames[count][at + 1] != destination) break;
    return (uint32_t)count;
}

/* Only the checker and a fault need to know which lane moves what. Otherwise neighbours that move one run of bytes, or that all
 * fetch zeros, make one copy. This returns the lanes that it has issued, from `first` on. */
static uint64_t issue_run(hl_warp *w, const hl_point *p, uint64_t lanes, uint32_t first, hl_lane_copy copy) {
    const hl_cluster *c = w->block->cluster;
    if (c->checked || w->block->traced || p->shared == HL_NO_BUFFER || p->global == HL_NO_BUFFER) return 0;
    if (copy.valid != DWORD && copy.valid != 4 * DWORD) return 0;
    bool is_zeros = copy.from == (uintptr_t)hl_zeros;
    uint32_t count = count_alike(w, first, hl_trailing_zeros(~(lanes >> first)), is_zeros ? 0 : copy.valid);
    copy.bytes *= count;
    copy.valid = is_zeros ? 0 : copy.bytes;
    if (!hl_within(&c->run->buffers[p->shared], copy.to, copy.bytes) ||
        (!is_zeros && !hl_within(&c->run->buffers[p->global], copy.from, copy.bytes)))
        return 0;
    hl_copy_in(&w->threads[first], p, &copy);
    return UINT64_MAX >> (HL_MAX_WARP - count) << first;
}

/* (source, destination, size, offset) */
static void load_to_lds(hl_warp *w, const hl_point *p, uint64_t lanes) {
    const uint64_t *first = hl_frame_of(w, hl_lowest(lanes));
    uint64_t size = first[2], offset = (uint64_t)(int32_t)first[3];
    uint32_t base = (uint32_t)(first[1] + offset);
    hl_order_lanes(w, lanes);
    for (uint64_t left = lanes, issued; left; left &= ~issued) {
        uint32_t lane = hl_lowest(left);
        hl_lane_copy copy = dma_lane(base, lane, hl_frame_of(w, lane)[0] + offset, size);
        issued = issue_run(w, p, left, lane, copy);
        /* The lanes of one run agree on it. */
        if (left == lanes && issued != lanes) uniform_destination(w, p, lanes);
        if (issued) continue;
        issue(w, p, lanes, lane, &copy);
        issued = hl_bit(lane);
    }
    hl_queue_commit(&w->copies);
}

/* A resource is the frame of the call that made it: (base, stride, bytes, flags). */
static void make_resource(hl_thread *t, const hl_point *p, uint64_t *frame) {
    (void)t;
    frame[p->results] = (uintptr_t)frame;
}

/* (resource, destination, size, the lane's offset, a scalar offset, an offset). The range check is by dwords, and leaves out the
 * scalar offset. */
static void load_buffer_to_lds(hl_warp *w, const hl_point *p, uint64_t lanes) {
    uint32_t base = uniform_destination(w, p, lanes);
    hl_order_lanes(w, lanes);
    HL_EACH_LANE (lane, lanes) {
        const uint64_t *frame = hl_frame_of(w, lane), *resource = (const void *)hl_host(frame[0]);
        uint32_t offset = (uint32_t)(frame[3] + frame[5]), records = (uint32_t)resource[2];
        hl_lane_copy copy = dma_lane(base + (uint32_t)frame[5], lane, resource[0] + frame[4] + offset, frame[2]);
        uint32_t room = offset < records ? records - offset : 0;
        if (room < copy.valid) copy.valid = room / DWORD * DWORD;
        issue(w, p, lanes, lane, &copy);
    }
    hl_queue_commit(&w->copies);
}

/* (resource, the lane's offset, a scalar offset), with the dwords in its name if there are several. */
static void load_buffer(hl_thread *t, const hl_point *p, uint64_t *frame) {
    const uint64_t *resource = (const void *)hl_host(frame[0]);
    uint32_t offset = (uint32_t)frame[1], records = (uint32_t)resource[2], bytes = DWORD * (uint32_t)hl_max(p->number, 1);
    uint32_t valid = (uint32_t)hl_min(offset < records ? (records - offset) / DWORD * DWORD : 0, bytes);
    uint64_t address = resource[0] + frame[2] + offset;
    memset(&frame[p->results], 0, bytes);
    if (!valid) return;
    const hl_buffer *buffer = hl_check_global(t, p, address, valid, DWORD, false);
    if (buffer->watched) hl_track_global(t, buffer, address, valid, hl_access_now(t, p, HL_READ));
    memcpy(&frame[p->results], hl_host(address), valid);
}

/* gfx1250's (global, LDS, offset), with the width in bits in its name. */
static hl_lane_copy async_lane(const hl_warp *w, const hl_point *p, uint32_t lane) {
    const uint64_t *frame = hl_frame_of(w, lane);
    int32_t offset = (int32_t)frame[2];
    uint32_t bytes = p->number / 8;
    return (hl_lane_copy){
        frame[0] + (uint64_t)offset, (uint32_t)frame[1] + (uint32_t)offset, bytes, bytes, bytes < DWORD ? 1 : DWORD, 1, 0};
}

static void load_async(hl_warp *w, const hl_point *p, uint64_t lanes) {
    hl_order_lanes(w, lanes);
    HL_EACH_LANE (lane, lanes) {
        hl_lane_copy copy = async_lane(w, p, lane);
        issue(w, p, lanes, lane, &copy);
    }
    hl_queue_commit(&w->copies);
}

static void store_async(hl_warp *w, const hl_point *p, uint64_t lanes) {
    hl_order_lanes(w, lanes);
    uint32_t time = w->stores.closed + 1, first = async_lane(w, p, hl_lowest(lanes)).to;
    uint32_t span = hl_trace_copy(w, p, (uint64_t)p->number / 8 * hl_count_of(lanes), first);
    HL_EACH_LANE (lane, lanes) {
        hl_thread *t = &w->threads[lane];
        hl_lane_copy as_load = async_lane(w, p, lane);
        uint64_t to = as_load.from;
        uint32_t from = as_load.to, bytes = as_load.bytes;
        const hl_buffer *shared = hl_check_shared(t, p, from, bytes, as_load.to_align);
        const hl_buffer *global = hl_check_global(t, p, to, bytes, 1, true);
        if (t->cluster->checked)
            hl_track_shared(t, t->block, shared, from, bytes, hl_access_queued(t, p, HL_READ, HL_STORES, time));
        if (global->watched) hl_track_global(t, global, to, bytes, hl_access_queued(t, p, HL_WRITE, HL_STORES, time));
        *hl_queue_reserve(w, &w->stores) =
            (hl_copy){.to = hl_host(to), .from = t->block->shared + from, .bytes = bytes, .valid = bytes, .span = span};
        hl_queue_issue(w, &w->stores);
        span = 0;
    }
    hl_queue_commit(&w->stores);
}

static void take_turn(hl_warp *w, const hl_point *p, uint64_t lanes) {
    (void)p, (void)lanes;
    hl_queue_commit(&w->copies);
}

/* (value, resource, the lane's offset). It takes its turn although every lane is out of range. */
static void store_nowhere(hl_warp *w, const hl_point *p, uint64_t lanes) {
    HL_EACH_LANE (lane, lanes) {
        const uint64_t *frame = hl_frame_of(w, lane), *resource = (const void *)hl_host(frame[1]);
        if (frame[2] >= resource[2]) continue;
        hl_fault fault = {.kind = HAUL_FINDING_ASSERTION, .at = hl_side_of(&w->threads[lane], p), .mend = "use a plain store"};
        HL_FAIL(w->block->cluster, &fault, "%s", "the CPU device models a store to a buffer only out of its range");
    }
    take_turn(w, p, lanes);
}

const hl_model hl_counted_model = {.together = take_turn};

/* Waits. Loads and stores that share a counter finish in order only among themselves, so each kind may be all that is left. */

static void wait_for(hl_warp *w, const hl_point *p, uint64_t lanes, uint64_t pending) {
    hl_cluster *c = w->block->cluster;
    const hl_run *run = c->run;
    if (pending < HL_MAX_WAIT_COUNT) hl_trace_step(w, p, w->time, 0, "pending", (int64_t)pending);
    bool of_tensors = p->model->detail, of_stores = of_tensors || !(run->code->flags & HL_MODEL_TENSOR_STORES);
    uint32_t copies = of_tensors ? w->copies.done : hl_queue_wait(w, &w->copies, pending);
    uint32_t stores = of_stores ? hl_queue_wait(w, &w->stores, pending) : w->stores.done;
    if (!c->checked || !(run->code->flags & (HL_MODEL_COPIES | HL_MODEL_STORES))) return;
    hl_tally tally = {0};
    hl_release_lanes(w, lanes, &tally);
    hl_clock *clock = hl_tally_open(c, &tally);
    HL_EACH_LANE (lane, w->all) {
        hl_thread *t = &w->threads[lane];
        if (run->code->flags & HL_MODEL_COPIES) clock->at[run->first_slot[HL_COPIES] + t->index] = copies;
        if (run->code->flags & HL_MODEL_STORES) clock->at[run->first_slot[HL_STORES] + t->index] = stores;
        t->waited |= pending < HL_MAX_WAIT_COUNT;
    }
    hl_acquire_lanes(w, lanes, clock);
    hl_tally_clear(c, &tally);
}

/* vmcnt lies in bits 0-3 and 14-15 on the chips that copy under it. */
static void wait_vmcnt(hl_warp *w, const hl_point *p, uint64_t lanes) {
    uint64_t counts = hl_frame_of(w, hl_lowest(lanes))[0];
    wait_for(w, p, lanes, (counts & 15) | (counts >> 14 & 3) << 4);
}

static void wait_counter(hl_warp *w, const hl_point *p, uint64_t lanes) {
    wait_for(w, p, lanes, hl_frame_of(w, hl_lowest(lanes))[0]);
}

#define AMDGCN "llvm.amdgcn."

const hl_model hl_amd_models[] = {
    HL_REGISTER_AXES(AMDGCN "workitem.id", HL_REG_THREAD),
    HL_REGISTER_AXES(AMDGCN "workgroup.id", HL_REG_BLOCK),
    HL_REGISTER(AMDGCN "cluster.workgroup.flat.id", HL_REG_RANK),
    {AMDGCN "implicitarg.ptr", .alone = point_to_implicit},
    {AMDGCN "mbcnt.lo", count_lower, NULL, HL_MODEL_PURE, 0},
    {AMDGCN "mbcnt.hi", count_lower, NULL, HL_MODEL_PURE, 32},

    {AMDGCN "exp2.f32", hl_approximate, NULL, 0, HL_HW_EXP2},
    {AMDGCN "log.f32", hl_approximate, NULL, 0, HL_HW_LOG2},
    {AMDGCN "rsq.f32", hl_approximate, NULL, 0, HL_HW_RSQRT},
    {AMDGCN "rcp.f32", hl_approximate, NULL, 0, HL_HW_RCP},
    {AMDGCN "sqrt.f32", hl_approximate, NULL, 0, HL_HW_SQRT},
    {AMDGCN "perm", .alone = permute_bytes},
    {AMDGCN "ubfe.i32", .alone = extract_bits},
    {AMDGCN "s.sleep", .alone = hl_sleep, .flags = HL_MODEL_PURE},

    {AMDGCN "wave.barrier", .together = hl_warp_barrier, .flags = HL_MODEL_PURE},
    {AMDGCN "s.barrier", NULL, barrier, HL_MODEL_WHOLE_WARP, 0},

    {AMDGCN "global.load.lds", NULL, load_to_lds, HL_MODEL_COPIES | HL_MODEL_JOINS, 0},
    {AMDGCN "load.to.lds.p1", NULL, load_to_lds, HL_MODEL_COPIES | HL_MODEL_JOINS, 0},
    {AMDGCN "make.buffer.rsrc.p8.p1", make_resource, NULL, HL_MODEL_KEEPS_FRAME, 0},
    {AMDGCN "raw.ptr.buffer.load.lds", NULL, load_buffer_to_lds, HL_MODEL_COPIES | HL_MODEL_JOINS, 0},
    {AMDGCN "raw.ptr.buffer.load.i32", .alone = load_buffer},
    {AMDGCN "raw.ptr.buffer.load.v#i32", .alone = load_buffer},
    {AMDGCN "global.load.async.to.lds.b#", NULL, load_async, HL_MODEL_COPIES | HL_MODEL_JOINS, 0},
    {AMDGCN "cluster.load.async.to.lds.b#", NULL, load_async, HL_MODEL_COPIES | HL_MODEL_JOINS, 0},
    {AMDGCN "global.store.async.from.lds.b#", NULL, store_async, HL_MODEL_STORES, 0},
    {AMDGCN "raw.ptr.buffer.store.i32", .together = store_nowhere},
    {AMDGCN "s.waitcnt", .together = wait_vmcnt, .flags = HL_MODEL_JOINS},
    {AMDGCN "s.wait.asynccnt", .together = wait_counter},
    {AMDGCN "s.wait.tensorcnt", .together = wait_counter, .detail = true},

    /* Ordinary accesses are done when their instruction is, and hints change no result. */
    {.pattern = AMDGCN "sched.barrier"},
    {.pattern = AMDGCN "sched.group.barrier"},
    {.pattern = AMDGCN "s.setprio"},
    {0},
};
