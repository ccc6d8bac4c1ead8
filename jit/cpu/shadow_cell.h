/* What the shadow keeps of a few bytes. shadow.c says what it means. */
#ifndef HL_CPU_SHADOW_CELL_H
#define HL_CPU_SHADOW_CELL_H

#include "cpu/order.h"
#include "cpu/pool.h"

/* Its capacity is one less than a power of two, so that it fills a piece of a pool. */
typedef struct hl_crowd {
    uint32_t count, capacity, kinds;
    bool has_copies; /* or has had */
    hl_access items[];
} hl_crowd;

enum { HL_LEAST_CROWD = 3 };
#define HL_CROWDED UINT32_MAX

/* Most cells have one reader at most, which lies in the cell. An atomic counts as a reader. */
typedef struct hl_shadow_cell {
    hl_access write;
    union {
        hl_access one; /* its time is 0 for none, or HL_CROWDED */
        struct {
            uint32_t time;
            hl_crowd *all;
        } many;
    };
} hl_shadow_cell;

/* Kinds have a bit for each hl_access_kind, and this one. */
enum { HL_NARROW_ATOMIC = 1 << 4 };

static inline uint32_t hl_kinds_of(const hl_access *access) {
    return 1U << access->kind | (access->is_narrow ? HL_NARROW_ATOMIC : 0);
}
static inline size_t hl_crowd_bytes(uint32_t capacity) { return sizeof(hl_crowd) + capacity * sizeof(hl_access); }
static inline hl_crowd *hl_crowd_of(const hl_shadow_cell *at) { return at->one.time == HL_CROWDED ? at->many.all : NULL; }
static inline uint32_t hl_reader_count(const hl_shadow_cell *at) {
    return hl_crowd_of(at) ? at->many.all->count : at->one.time != 0;
}
static inline hl_access *hl_readers_of(hl_shadow_cell *at) { return hl_crowd_of(at) ? at->many.all->items : &at->one; }

/* Makes room for so many readers in a cell that has none. Set each with hl_set_reader. */
static inline void hl_expect_readers(hl_pool *pool, hl_shadow_cell *at, uint32_t count) {
    at->one = (hl_access){.time = count > 1 ? HL_CROWDED : count};
    if (count <= 1) return;
    uint32_t capacity = UINT32_MAX >> __builtin_clz(count);
    at->many.all = hl_pool_take(pool, hl_crowd_bytes(capacity));
    *at->many.all = (hl_crowd){.count = count, .capacity = capacity};
}

static inline void hl_set_in_crowd(hl_crowd *all, uint32_t index, const hl_access *access) {
    all->kinds |= hl_kinds_of(access);
    all->has_copies |= access->timeline != HL_STEPS;
    all->items[index] = *access;
}

static inline void hl_set_reader(hl_shadow_cell *at, uint32_t index, hl_access reader) {
    if (hl_crowd_of(at)) hl_set_in_crowd(at->many.all, index, &reader);
    else at->one = reader;
}

static inline void hl_drop_readers(hl_pool *pool, hl_shadow_cell *at) {
    if (hl_crowd_of(at)) hl_pool_give(pool, at->many.all, hl_crowd_bytes(at->many.all->capacity));
    at->one.time = 0;
}

#endif
