/* One block's accesses to another's shared memory: loads, stores, atomics and sends. That memory exists only while its block
 * runs, which is checked by happens-before, and so does not depend on this run's order. */
#include "cpu/findings.h"

#include <string.h>

/* Above its offset, a shared::cluster address has its block's rank plus one. */
enum { RANK_SHIFT = 24, NO_BLOCK = 0xff, BULK_UNIT = 16 };

/* A bulk send, which reads its source until the peer's phase completes. */
typedef struct hl_outgoing {
    hl_side side;
    uint32_t time;
} outgoing;

static const char keep_rank[] = "keep the rank below haul_cluster_size";

hl_block *hl_block_at(hl_thread *t, const hl_point *p, uint64_t address) {
    hl_cluster *c = t->cluster;
    uint32_t tag = (uint32_t)address >> RANK_SHIFT;
    if (tag <= c->run->cluster_blocks) return tag ? &c->blocks[tag - 1] : t->block;
    if (tag == NO_BLOCK && c->run->code->has_peers)
        HL_FAIL(c, (&(hl_fault){.kind = HAUL_FINDING_OUT_OF_BOUNDS, .at = hl_side_of(t, p), .mend = keep_rank}),
                "this %s names a peer whose rank no block has, in a cluster of %u", p->name, c->run->cluster_blocks);
    hl_search_shared(t, p, p->mbarriers, (uint32_t)address, 1);
    return t->block;
}

/* A view of a block that does not exist is harmless until it is used. A remote arrival uses its address at once. */
static void map_to_rank(hl_thread *t, const hl_point *p, uint64_t *frame) {
    uint32_t blocks = t->cluster->run->cluster_blocks;
    if (p->mbarriers != HL_NO_BUFFER && frame[1] >= blocks)
        HL_FAIL(t->cluster, (&(hl_fault){.kind = HAUL_FINDING_OUT_OF_BOUNDS, .at = hl_side_of(t, p), .mend = keep_rank}),
                "there is no block of rank %d in a cluster of %u", (int32_t)frame[1], blocks);
    if (p->mbarriers != HL_NO_BUFFER) hl_search_shared(t, p, p->mbarriers, (uint32_t)frame[0], 1);
    frame[p->results] = (frame[1] < blocks ? frame[1] + 1 : NO_BLOCK) << RANK_SHIFT | hl_offset_at(frame[0]);
}

static void report_gone(hl_cluster *c, hl_side at) {
    bool is_access = at.point->on_peer;
    hl_fault fault = {.kind = is_access ? HAUL_FINDING_SHARED_RACE : HAUL_FINDING_MBARRIER,
                      .at = at,
                      .mend = is_access ? "end the kernel with a cluster barrier"
                                        : "end the kernel with a cluster barrier, or wait for the arrival"};
    hl_report(c, &fault, "this %s reaches %s of a block that may have ended", at.point->name,
              is_access ? "the shared memory" : "an mbarrier");
}

bool hl_has_begun(const hl_thread *t, const hl_block *block) {
    for (uint32_t i = 0; i < t->cluster->run->block_threads; i++)
        if (hl_knows(t, HL_STEPS, block->threads[i].index, 1)) return true;
    return false;
}

/* An mbarrier needs no test of the block's beginning, since its init must have been published. */
hl_block *hl_visit_peer(hl_thread *t, const hl_point *p, hl_block *block) {
    hl_cluster *c = t->cluster;
    if (block == t->block) return block;
    if (c->checked && p->on_peer && !hl_has_begun(t, block)) {
        hl_fault fault = {.kind = HAUL_FINDING_SHARED_RACE,
                          .at = hl_side_of(t, p),
                          .mend = "put a cluster barrier before the first access to a peer"};
        hl_report(c, &fault, "this %s reaches the shared memory of a block that may not have begun", p->name);
    }
    if (!block->live) report_gone(c, hl_side_of(t, p));
    if (!c->checked) return block;
    if (!block->visits) block->visits = hl_pool_take_zeroed(&c->pool, c->run->cluster_threads * sizeof *block->visits);
    block->visits[t->index] = (hl_visit){p, t->knows.own[HL_STEPS]};
    return block;
}

hl_block *hl_reach_peer(hl_thread *t, const hl_point *p, uint64_t address) {
    return hl_visit_peer(t, p, hl_block_at(t, p, address));
}

char *hl_on_peer(hl_thread *t, const hl_point *p, uint64_t address, uint64_t bytes) {
    hl_block *block = hl_reach_peer(t, p, address);
    uint32_t offset = hl_offset_at(address);
    const hl_buffer *buffer = hl_check_shared(t, p, offset, bytes, p->align);
    if (t->cluster->checked) hl_track_shared(t, block, buffer, offset, bytes, hl_access_now(t, p, p->kind));
    return block->shared + offset;
}

static uint32_t mbarriers_of(const hl_run *run) { return run->cluster_blocks * run->block_mbarriers; }

static void check_exit(hl_block *block) {
    hl_cluster *c = block->cluster;
    const hl_run *run = c->run;
    hl_tally all = {0};
    for (uint32_t i = 0; i < run->block_threads; i++) hl_release(&block->threads[i], &all);
    const uint32_t *known = hl_tally_open(c, &all)->at;
    for (uint32_t i = 0; block->visits && i < run->cluster_threads; i++)
        if (block->visits[i].step > known[run->first_slot[HL_STEPS] + i])
            report_gone(c, hl_side_of(&c->threads[i], block->visits[i].point));
    for (uint32_t i = 0; block->sent && i < mbarriers_of(run); i++) {
        if (block->sent[i].time <= known[run->first_slot[HL_PHASES] + i]) continue;
        hl_fault fault = {.kind = HAUL_FINDING_COPY_AT_EXIT,
                          .at = block->sent[i].side,
                          .mend = "end the kernel with a cluster barrier, after the peer's wait"};
        hl_report(c, &fault, "this %s may still be reading shared memory when its block ends", fault.at.point->name);
    }
    hl_tally_clear(c, &all);
}

void hl_peers_exit(hl_block *block) {
    const hl_run *run = block->cluster->run;
    if (block->visits || block->sent) check_exit(block);
    if (run->code->has_peers) hl_poison(block->shared, run->shared_end);
}

static void break_rule(hl_thread *t, const hl_point *p, const char *mend, const char *what) {
    hl_report(t->cluster, &(hl_fault){.kind = HAUL_FINDING_COPY_RULE, .at = hl_side_of(t, p), .mend = mend}, "this %s %s",
              p->name, what);
}

/* `frame` begins with the destination and the mbarrier. Returns the access that stands for the send. */
static hl_access send(hl_thread *t, const hl_point *p, const uint64_t *frame, hl_copy copy, uint32_t align) {
    hl_block *block = hl_block_at(t, p, frame[0]), *signalled = hl_block_at(t, p, frame[1]);
    if (block != signalled)
        break_rule(t, p, "take both from peers of one rank", "has its destination in one block and its mbarrier in another");
    uint32_t offset = hl_offset_at(frame[0]);
    const hl_buffer *buffer = hl_check_shared(t, p, offset, copy.bytes, align);
    hl_access access;
    hl_mbarrier *m = hl_mbarrier_for_send(t, p, signalled, hl_offset_at(frame[1]), &access);
    access.kind = copy.reduction ? HL_ATOMIC_WRITE : HL_WRITE;
    access.async_proxy = (p->model->flags & HL_MODEL_ASYNC_PROXY) != 0;
    if (t->cluster->checked) hl_track_shared(t, block, buffer, offset, copy.bytes, access);
    copy.to = block->shared + offset;
    copy.valid = copy.bytes;
    if (access.async_proxy || hl_trace_speaks(t)) copy.span = hl_trace_copy(t->warp, p, copy.bytes, offset);
    if (!copy.reduction) hl_poison(copy.to, copy.bytes);
    hl_mbarrier_add_send(m, t, p, copy);
    return access;
}

/* The value follows in the frame: a store's as words, and a reduction's as one number. */
static void send_value(hl_thread *t, const hl_point *p, uint64_t *frame) {
    hl_copy copy = hl_copy_named(p);
    uint32_t count = p->results - 2, each = copy.reduction ? haul_type_size(copy.element) : 4;
    if (copy.reduction && hl_block_at(t, p, frame[0]) == t->block)
        break_rule(t, p, "leave this block out, and use an atomic within it",
                   "has its destination in its own block, and a reduction can be sent only to another");
    char *value = hl_pool_take(&t->cluster->pool, (size_t)count * each);
    for (size_t i = 0; i < count; i++) memcpy(value + i * each, &frame[2 + i], each);
    copy.from = value;
    copy.bytes = count * each;
    copy.staged = true;
    send(t, p, frame, copy, copy.bytes);
}

/* The source and the size follow in the frame. */
static void send_run(hl_thread *t, const hl_point *p, uint64_t *frame) {
    hl_cluster *c = t->cluster;
    hl_block *own = t->block;
    uint32_t source = (uint32_t)frame[2];
    hl_check_bulk_size(t, p, frame[3]);
    if (hl_block_at(t, p, frame[0]) == own)
        break_rule(t, p, "leave this block out, and use loads and stores within it",
                   "has its destination in its own block, and the engine copies only to another");
    const hl_buffer *buffer = hl_search_shared(t, p, p->left, source, frame[3]);
    if (source % BULK_UNIT) hl_misaligned(t, p, buffer, source, BULK_UNIT);
    hl_copy copy = hl_copy_named(p);
    copy.from = own->shared + source;
    copy.bytes = (uint32_t)frame[3];
    hl_access access = send(t, p, frame, copy, BULK_UNIT);
    if (!c->checked) return;
    access.kind = HL_READ;
    hl_track_shared(t, own, buffer, source, copy.bytes, access);
    if (!own->sent) own->sent = hl_pool_take_zeroed(&c->pool, mbarriers_of(c->run) * sizeof *own->sent);
    own->sent[access.slot - c->run->first_slot[HL_PHASES]] = (outgoing){hl_side_of(t, p), access.time};
}

const hl_model hl_peer_models[] = {
    {"llvm.nvvm.mapa.shared.cluster", .alone = map_to_rank, .flags = HL_MODEL_PURE},
    {"st.async.weak.shared::cluster.*", .alone = send_value, .flags = HL_MODEL_SENDS},
    {"red.async.relaxed.cluster.shared::cluster.*", .alone = send_value, .flags = HL_MODEL_SENDS},
    {"cp.async.bulk.shared::cluster.shared::cta.*", .alone = send_run, .flags = HL_MODEL_ASYNC_PROXY},
    {"cp.reduce.async.bulk.shared::cluster.shared::cta.*", .alone = send_run, .flags = HL_MODEL_ASYNC_PROXY},
    {0},
};
