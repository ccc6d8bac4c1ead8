/* Copies that waits count. Each lands as late as it may: its destination is junk from its issue until a wait needs it. */
#include "cpu/findings.h"

#include <string.h>

/* Hardware holds only so many copies too. This bounds the memory of a kernel that never waits. */
enum { FIRST_CAPACITY = 8, MAX_IN_FLIGHT = 1 << 14, MAX_STAGED = 64 };
enum { FIRST_PIECES = 16, MOST_PIECES = 1024 };

static HL_IN_FULL void queue_pieces(hl_thread *t) {
    for (const hl_piece *piece = t->pieces.oldest; piece != t->pieces.next; piece++) {
        *hl_queue_reserve(t->warp, &t->copies) =
            (hl_copy){piece->to, piece->from, .bytes = HL_PIECE_BYTES, .time = (uint32_t)piece->time, .valid = HL_PIECE_BYTES};
        t->copies.count++;
    }
    t->pieces.oldest = t->pieces.next = t->pieces.start;
}

void hl_pieces_reserve(hl_thread *t) {
    hl_pieces old = t->pieces;
    size_t pending = (size_t)(old.next - old.oldest), capacity = (size_t)(old.end - old.start);
    if (2 * pending >= MOST_PIECES) {
        queue_pieces(t);
        return;
    }
    size_t room = 2 * pending < capacity ? capacity : capacity ? 2 * capacity : FIRST_PIECES;
    hl_piece *start = room == capacity ? old.start : hl_pool_take(&t->cluster->pool, room * sizeof *start);
    if (pending) memmove(start, old.oldest, pending * sizeof *start);
    if (room != capacity) hl_pool_give(&t->cluster->pool, old.start, capacity * sizeof *start);
    t->pieces = (hl_pieces){start, start, start + pending, start + room};
}

hl_copy_queue *hl_queue_for(hl_thread *t, hl_timeline timeline) {
    if (timeline == HL_PRODUCTS) return &t->warp->products;
    if (t->run->lockstep) return timeline == HL_COPIES ? &t->warp->copies : &t->warp->stores;
    if (timeline == HL_COPIES && t->pieces.oldest != t->pieces.next) queue_pieces(t);
    return timeline == HL_COPIES ? &t->copies : &t->stores;
}

void hl_land(hl_warp *w, const hl_copy *copy) {
    if (copy->box) hl_box_land(copy);
    else if (copy->reduction) hl_reduction_land(copy);
    else if (copy->valid == 16) memcpy(copy->to, copy->from, 16);
    else if (copy->valid == 4) memcpy(copy->to, copy->from, 4);
    else if (copy->valid) memcpy(copy->to, copy->from, copy->valid);
    if (copy->valid < copy->bytes) memset(copy->to + copy->valid, 0, copy->bytes - copy->valid);
    if (copy->span) hl_trace_landing(w, copy->span);
    if (copy->staged) hl_pool_give(&w->block->cluster->pool, (void *)copy->from, copy->bytes);
    if (copy->box) hl_box_release(w->block->cluster, copy->box);
}

static void land_first(hl_warp *w, hl_copy_queue *queue) {
    hl_land(w, hl_queue_at(queue, 0));
    queue->first++;
    queue->count--;
    queue->staged -= queue->staged > 0;
}

static void grow(hl_pool *pool, hl_copy_queue *queue) {
    uint32_t capacity = queue->capacity ? 2 * queue->capacity : FIRST_CAPACITY;
    hl_copy *copies = hl_pool_take(pool, capacity * sizeof *copies);
    for (uint32_t i = 0; i < queue->count; i++) copies[i] = *hl_queue_at(queue, i);
    hl_pool_give(pool, queue->copies, queue->capacity * sizeof *copies);
    queue->copies = copies;
    queue->first = 0;
    queue->capacity = capacity;
}

hl_copy *hl_queue_reserve(hl_warp *w, hl_copy_queue *queue) {
    if (queue->count == MAX_IN_FLIGHT) land_first(w, queue);
    if (queue->count == queue->capacity) grow(&w->block->cluster->pool, queue);
    return hl_queue_at(queue, queue->count);
}

void hl_queue_issue(hl_warp *w, hl_copy_queue *queue) {
    hl_queue_at(queue, queue->count++)->time = queue->latest = queue->closed + 1;
    if (w->threads->run->early) land_first(w, queue);
}

void hl_copy_in(hl_thread *t, const hl_point *p, const hl_lane_copy *copy) {
    hl_copy_queue *queue = hl_queue_for(t, HL_COPIES);
    const hl_buffer *shared = hl_check_shared(t, p, copy->to, copy->bytes, copy->to_align);
    const hl_buffer *global = copy->valid ? hl_check_global(t, p, copy->from, copy->valid, copy->from_align, false) : NULL;
    if (t->cluster->checked) {
        uint32_t time = queue->closed + 1;
        hl_track_shared(t, t->block, shared, copy->to, copy->bytes, hl_access_queued(t, p, HL_WRITE, HL_COPIES, time));
        if (global && global->watched)
            hl_track_global(t, global, copy->from, copy->valid, hl_access_queued(t, p, HL_READ, HL_COPIES, time));
    }
    char *to = t->block->shared + copy->to;
    hl_poison(to, copy->bytes);
    *hl_queue_reserve(t->warp, queue) =
        (hl_copy){.to = to, .from = hl_host(copy->from), .bytes = copy->bytes, .valid = copy->valid, .span = copy->span};
    hl_queue_issue(t->warp, queue);
}

uint32_t hl_queue_mark(hl_cluster *c, hl_copy_queue *queue) {
    if (!queue->group_times) {
        queue->group_times = hl_pool_take(&c->pool, HL_REMEMBERED_GROUPS * sizeof *queue->group_times);
        for (uint32_t i = 0; i < HL_REMEMBERED_GROUPS; i++)
            queue->group_times[(queue->groups - i) % HL_REMEMBERED_GROUPS] = queue->groups - i;
    }
    return ++queue->closed;
}

/* The time up to which a wait that leaves `pending` groups completes copies. */
static uint32_t horizon(const hl_copy_queue *queue, uint64_t pending) {
    if (pending > HL_MAX_WAIT_COUNT) pending = HL_MAX_WAIT_COUNT;
    if (pending >= queue->groups) return 0;
    uint32_t group = queue->groups - (uint32_t)pending;
    return queue->group_times ? queue->group_times[group % HL_REMEMBERED_GROUPS] : group;
}

void hl_queue_land(hl_warp *w, hl_copy_queue *queue, uint32_t time) {
    while (queue->count && hl_queue_at(queue, 0)->time <= time) land_first(w, queue);
}

uint32_t hl_queue_wait(hl_warp *w, hl_copy_queue *queue, uint64_t pending) {
    uint32_t time = horizon(queue, pending);
    hl_queue_land(w, queue, time);
    if (time > queue->read) queue->read = time;
    if (time > queue->done) queue->done = time;
    return queue->done;
}

uint32_t hl_queue_wait_read(hl_warp *w, hl_copy_queue *queue, uint64_t pending) {
    uint32_t time = horizon(queue, pending);
    for (hl_copy *copy; queue->staged < queue->count && (copy = hl_queue_at(queue, queue->staged))->time <= time;) {
        copy->from = memcpy(hl_pool_take(&w->block->cluster->pool, copy->bytes), copy->from, copy->bytes);
        copy->staged = true;
        if (copy->span) hl_trace_landing(w, copy->span);
        copy->span = 0;
        if (++queue->staged > MAX_STAGED) land_first(w, queue);
    }
    if (time > queue->read) queue->read = time;
    return queue->read;
}
