/* Where the shadow's cells are kept. */
#ifndef HL_CPU_PAGES_H
#define HL_CPU_PAGES_H

#include "cpu/parcels.h"
#include "cpu/table.h"

/* Global memory has smaller pages than shared memory, since one access may have to unpack a whole one. */
enum { HL_GLOBAL_PAGE_BYTES = HL_MOST_TABLE_CELLS, HL_LARGEST_CELL_SHIFT = 4 };

enum { HL_PAGE_UNTOUCHED, HL_PAGE_OPEN, HL_PAGE_IN_PARCELS, HL_PAGE_IN_TABLE };

/* All zeros is a page that nothing has touched. Shared memory's use only `cells` and `shift`. */
typedef struct hl_page {
    hl_shadow_cell *cells; /* NULL while it is packed */
    union {
        struct hl_page *next; /* in the queue of open ones */
        hl_parcel *parcels;
        hl_table *table;
    };
    union {
        uint32_t visits; /* to its cells, since it was opened */
        uint32_t seen;   /* the look-up that last came to its table */
    };
    uint8_t shift; /* of a cell's bytes */
    uint8_t form;
    uint8_t heat; /* of a table: it is opened once this is high */
    bool is_recent;
} hl_page;

/* The pages of global memory. All zeros is empty, once it has an owner. */
typedef struct hl_pages {
    hl_pool open; /* the cells and crowds of open pages */
    hl_pool rest;
    hl_table_heap tables;
    hl_map shelves;
    struct hl_shelf *newest_shelf, *last_shelf;
    uint64_t last_key;
    hl_page *oldest, *newest;
    uint32_t look_ups;
    size_t allowance; /* what `open` may hold, beyond a fixed amount */
    size_t spare;     /* what may yet be added to that, only to save time */
    int64_t debt;     /* what has been unpacked of crowded pages, less a share for each look-up */
} hl_pages;

void hl_pages_set_owner(hl_pages *pages, hl_pool_owner owner);
void hl_pages_release(hl_pages *pages);

/* An open page that must now be given to hl_pack_page, or NULL once few enough are open. */
hl_page *hl_page_to_pack(hl_pages *pages);
void hl_pack_page(hl_pages *pages, hl_page *p);
/* The page for an access of so many bytes at an address, which lie within one. It is open, unless it is better left in its table,
 * and then the access covers whole cells. */
hl_page *hl_page_for(hl_pages *pages, uint64_t address, uint32_t bytes);
/* Returns a cell to the table that hl_table_get took it from, and its crowd to the open pages' pool. */
void hl_return_cell(hl_pages *pages, hl_page *p, uint32_t index, hl_shadow_cell *cell);

#endif
