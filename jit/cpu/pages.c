/* The shadow of global memory, in little room. A cell takes 32 bytes and may stand for one, so only the pages in use are open.
 * The rest are packed, with nothing lost, in one of two forms.
 *
 * A page goes into a table if that is the smaller, or if few of its cells were visited while it was open. Accesses in random
 * order then work on the table, and do not unpack a page each. A table is opened again when accesses keep coming to it, and each
 * time that it doubles, since it may have become regular. */
#include "cpu/pages.h"

enum { SHELF_PAGES = 32, LEAST_OPEN_BYTES = 1 << 20 };
/* A page was little used if it had fewer visits than this part of its cells and readers. */
enum { LITTLE_PART = 8 };
/* Parcels that take no more than this are good enough. */
enum { SMALL_BYTES = 2 * HL_GLOBAL_PAGE_BYTES };
/* A table is opened after HOT look-ups that each come within SOON of the last, and by an access of more than NARROW_BYTES. */
enum { HOT = 4, SOON = 32, NARROW_BYTES = 16 };
/* A page is crowded if a cell has more readers than this. It gets no table, where each access would unpack them all. */
enum { MOST_TABLED_READERS = 31 };
/* A kernel gets more open pages if too much of crowded ones is unpacked for each look-up, in the long run. While there is memory
 * to spare, that is a few readers. After that it is a page's worth, at which scattered accesses are ten times as slow. */
enum { EASY_SHARE = 3, HARD_SHARE = HL_GLOBAL_PAGE_BYTES, EASY_CREDIT = 1 << 16, HARD_CREDIT = 1 << 20 };

typedef struct hl_shelf {
    struct hl_shelf *earlier;
    hl_page pages[SHELF_PAGES];
} shelf;

void hl_pages_set_owner(hl_pages *pages, hl_pool_owner owner) {
    pages->open.owner = pages->rest.owner = pages->tables.owner = owner;
}

void hl_pages_release(hl_pages *pages) {
    for (shelf *s = pages->newest_shelf; s && pages->tables.held; s = s->earlier)
        for (hl_page *p = s->pages; p < s->pages + SHELF_PAGES; p++)
            if (p->form == HL_PAGE_IN_TABLE) hl_table_destroy(&pages->tables, p->table);
    hl_pool_release(&pages->open);
    hl_pool_release(&pages->rest);
}

static uint32_t cell_count(const hl_page *p) { return HL_GLOBAL_PAGE_BYTES >> p->shift; }

typedef struct census {
    uint64_t size; /* cells and readers */
    bool is_crowded;
} census;

static census census_of(const hl_page *p) {
    census found = {cell_count(p), false};
    for (const hl_shadow_cell *at = p->cells; at < p->cells + cell_count(p); at++) {
        found.size += hl_reader_count(at);
        found.is_crowded |= hl_reader_count(at) > MOST_TABLED_READERS;
    }
    return found;
}

/* NULL if a table suits the page better. */
static hl_parcel *try_parcels(hl_pages *pages, const hl_page *p) {
    census found = census_of(p);
    if (!found.is_crowded && p->visits < found.size / LITTLE_PART) return NULL;
    size_t before = pages->rest.held;
    hl_parcel *parcels = hl_parcels_create(&pages->rest, p->cells, cell_count(p));
    size_t bytes = pages->rest.held - before;
    if (found.is_crowded || bytes <= SMALL_BYTES || bytes <= hl_table_bytes(p->cells, cell_count(p))) return parcels;
    hl_parcels_destroy(&pages->rest, parcels);
    return NULL;
}

void hl_pack_page(hl_pages *pages, hl_page *p) {
    hl_shadow_cell *cells = p->cells;
    uint32_t count = cell_count(p);
    hl_page packed = {.parcels = try_parcels(pages, p), .shift = p->shift, .form = HL_PAGE_IN_PARCELS};
    if (!packed.parcels) {
        packed.table = hl_table_create(&pages->tables, cells, count);
        packed.form = HL_PAGE_IN_TABLE;
    }
    *p = packed;
    for (uint32_t i = 0; i < count; i++) hl_drop_readers(&pages->open, &cells[i]);
    hl_pool_give(&pages->open, cells, count * sizeof *cells);
}

static void run_up_debt(hl_pages *pages, uint64_t unpacked) {
    pages->debt += (int64_t)unpacked;
    if (pages->debt <= (pages->spare ? EASY_CREDIT : HARD_CREDIT)) return;
    size_t more = (LEAST_OPEN_BYTES + pages->allowance) / 2;
    if (pages->spare && more > pages->spare) more = pages->spare;
    pages->spare -= pages->spare ? more : 0;
    pages->allowance += more;
    pages->debt = 0;
}

static void unpack(hl_pages *pages, hl_page *p) {
    uint32_t count = cell_count(p);
    p->cells = hl_pool_take(&pages->open, count * sizeof *p->cells);
    if (p->form == HL_PAGE_IN_TABLE) {
        for (uint32_t i = 0; i < count; i++) hl_table_get(p->table, i, &pages->open, &p->cells[i]);
        hl_table_destroy(&pages->tables, p->table);
        return;
    }
    hl_parcels_read(p->parcels, &pages->open, p->cells, count);
    hl_parcels_destroy(&pages->rest, p->parcels);
    census found = census_of(p);
    if (found.is_crowded) run_up_debt(pages, found.size);
}

void hl_return_cell(hl_pages *pages, hl_page *p, uint32_t index, hl_shadow_cell *cell) {
    hl_table_set(&pages->tables, &p->table, index, cell);
    if (hl_table_has_doubled(p->table) || hl_reader_count(cell) > MOST_TABLED_READERS) p->heat = HOT;
    hl_drop_readers(&pages->open, cell);
}

/* The open pages */

static void enqueue(hl_pages *pages, hl_page *p) {
    p->next = NULL;
    *(pages->oldest ? &pages->newest->next : &pages->oldest) = p;
    pages->newest = p;
}

/* A page that has been used since it last came round goes to the back of the queue. */
hl_page *hl_page_to_pack(hl_pages *pages) {
    while (pages->oldest && pages->open.held > LEAST_OPEN_BYTES + pages->allowance) {
        hl_page *p = pages->oldest;
        pages->oldest = p->next;
        if (!p->is_recent) return p;
        p->is_recent = false;
        enqueue(pages, p);
    }
    return NULL;
}

static hl_page *find_page(hl_pages *pages, uint64_t number) {
    uint64_t key = number / SHELF_PAGES + 1;
    if (key != pages->last_key) {
        shelf *found = hl_map_find(&pages->shelves, key);
        if (!found) {
            found = hl_pool_take_zeroed(&pages->rest, sizeof *found);
            found->earlier = pages->newest_shelf;
            hl_map_add(&pages->shelves, &pages->rest, key, pages->newest_shelf = found);
        }
        pages->last_key = key;
        pages->last_shelf = found;
    }
    return &pages->last_shelf->pages[number % SHELF_PAGES];
}

static bool stays_in_table(hl_pages *pages, hl_page *p, uint64_t address, uint32_t bytes) {
    if (p->heat < HOT) p->heat = pages->look_ups - p->seen < SOON ? p->heat + 1 : 0;
    p->seen = pages->look_ups;
    return p->heat < HOT && bytes <= NARROW_BYTES && hl_trailing_zeros(address | bytes) >= p->shift;
}

hl_page *hl_page_for(hl_pages *pages, uint64_t address, uint32_t bytes) {
    pages->look_ups++;
    pages->debt = hl_max(pages->debt - (pages->spare ? EASY_SHARE : HARD_SHARE), 0);
    hl_page *p = find_page(pages, address / HL_GLOBAL_PAGE_BYTES);
    if (p->form != HL_PAGE_OPEN) {
        if (p->form == HL_PAGE_IN_TABLE && stays_in_table(pages, p, address, bytes)) return p;
        if (p->form == HL_PAGE_UNTOUCHED) pages->allowance += HL_GLOBAL_PAGE_BYTES / 2;
        else unpack(pages, p);
        p->form = HL_PAGE_OPEN;
        p->visits = 0;
        enqueue(pages, p);
    }
    p->is_recent = true;
    return p;
}
