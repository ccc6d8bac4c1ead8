/* Where the shadow's cells are kept. shadow.c says what they mean. */
#ifndef HL_CPU_PAGES_H
#define HL_CPU_PAGES_H

#include "cpu/order.h"
#include "cpu/pool.h"

/* Global memory has smaller pages than shared memory, since one access may have to unpack a whole one. */
enum { HL_GLOBAL_PAGE_BYTES = 128, HL_LARGEST_CELL_SHIFT = 4 };

typedef struct hl_crowd {
    uint32_t count, capacity, kinds, unused;
    hl_access items[];
} hl_crowd;

static inline size_t hl_crowd_bytes(uint32_t capacity) { return sizeof(hl_crowd) + capacity * sizeof(hl_access); }

#define HL_CROWDED UINT32_MAX

/* Most cells have one reader at most, which lies in the cell. */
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

/* All zeros is a page that nothing has touched. */
typedef struct hl_page {
    hl_shadow_cell *cells; /* NULL while it is packed */
    union {
        struct hl_page *next;     /* in the queue of open ones */
        struct hl_parcel *packed; /* if it is not open */
    };
    uint32_t shift; /* of a cell's bytes */
    bool is_open, is_recent;
} hl_page;

/* The pages of global memory. All zeros is empty, once both pools have an owner. */
typedef struct hl_pages {
    hl_pool open; /* the cells and crowds of open pages */
    hl_pool rest;
    hl_map shelves;
    hl_page *last_shelf;
    uint64_t last_key;
    hl_page *oldest, *newest;
    size_t allowance; /* what `open` may hold, beyond a fixed amount */
    size_t spare;     /* what may yet be added to that, only to save time */
    int64_t debt;     /* what has been unpacked, less a share for each look-up */
} hl_pages;

/* The page of that number, open. Its cells last until the next call. */
hl_page *hl_open_page(hl_pages *pages, uint64_t number);

#endif
