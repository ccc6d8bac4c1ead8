/* The shadow of global memory, in little room. A cell takes 32 bytes and may stand for one, so only the pages in use are open.
 * The rest are packed, with nothing lost.
 *
 * Neighbouring cells mostly differ by a steady step, such as one thread. So a page is packed as a list of records: the writes of
 * all its cells, their counts of readers, their first readers, their second, and so on. Each record is expected to differ from
 * the last as that did from the one before. One byte stands for a run of records that do, or for a run of empty ones. Any other
 * record is a byte that says which fields have a new step, and then those steps. */
#include "cpu/pages.h"

#include <string.h>

enum { SHELF_PAGES = 32, PARCEL_BYTES = 64, LEAST_OPEN_BYTES = 1 << 20 };
/* A kernel gets more open pages if too much is unpacked for each look-up, in the long run. While there is memory to spare, that
 * is a few cells. After that it is a page's worth of cells and readers, at which scattered accesses are ten times as slow. */
enum { EASY_SHARE = 3, HARD_SHARE = HL_GLOBAL_PAGE_BYTES, EASY_CREDIT = 1 << 16, HARD_CREDIT = 1 << 20 };
enum { FIELDS = 5, EMPTY_RUN = 0x40, STEADY_RUN = 0x80, LONGEST_RUN = 0x3f };

/* All have one size, so that any that is given back can be used again. */
typedef struct hl_parcel {
    struct hl_parcel *next;
    uint8_t bytes[PARCEL_BYTES - sizeof(void *)];
} parcel;

/* It is empty if its first field is 0. */
typedef struct record {
    uint32_t fields[FIELDS];
} record;

/* A list of records that is being written or read. */
typedef struct coder {
    hl_pool *pool;
    parcel *parcel;
    uint32_t at;
    uint32_t kind, length; /* of the run that it is in */
    record last, step;
} coder;

static record record_of(const hl_access *a) {
    uint32_t flags = a->kind | (uint32_t)a->timeline << 2 | (uint32_t)a->async_proxy << 6 | (uint32_t)a->refills << 7;
    return (record){{a->time, a->thread, (uint16_t)(a->slot - a->thread), (uint32_t)a->point << 8 | flags, a->cluster}};
}

static hl_access access_of(record r) {
    const uint32_t *f = r.fields;
    return (hl_access){.time = f[0],
                       .thread = (uint16_t)f[1],
                       .slot = (uint16_t)(f[1] + f[2]),
                       .point = f[3] >> 8,
                       .kind = f[3] & 3,
                       .timeline = f[3] >> 2 & 15,
                       .async_proxy = f[3] >> 6 & 1,
                       .refills = f[3] >> 7 & 1,
                       .cluster = f[4]};
}

static hl_crowd *crowd_of(const hl_shadow_cell *at) { return at->one.time == HL_CROWDED ? at->many.all : NULL; }

/* NULL if the cell has fewer. */
static hl_access *reader_of(hl_shadow_cell *at, uint32_t index) {
    hl_crowd *all = crowd_of(at);
    if (all) return index < all->count ? &all->items[index] : NULL;
    return at->one.time && index == 0 ? &at->one : NULL;
}

/* Packing */

static void put_byte(coder *k, uint32_t byte) {
    if (k->at == sizeof k->parcel->bytes) {
        k->parcel = k->parcel->next = hl_pool_take(k->pool, sizeof(parcel));
        k->at = 0;
    }
    k->parcel->bytes[k->at++] = (uint8_t)byte;
}

/* Seven bits to a byte, with the sign lowest. */
static void put_step(coder *k, uint32_t step) {
    uint32_t bits = step << 1 ^ -(step >> 31);
    for (; bits > 0x7f; bits >>= 7) put_byte(k, bits | 0x80);
    put_byte(k, bits);
}

static void end_run(coder *k) {
    if (k->length) put_byte(k, k->kind | k->length);
    k->length = 0;
}

static inline __attribute__((always_inline)) void put_record(coder *k, record r) {
    uint32_t changed = 0, kind = r.fields[0] ? STEADY_RUN : EMPTY_RUN;
    for (uint32_t i = 0; kind == STEADY_RUN && i < FIELDS; i++) {
        uint32_t step = r.fields[i] - k->last.fields[i];
        changed |= (uint32_t)(step != k->step.fields[i]) << i;
        k->step.fields[i] = step;
        k->last.fields[i] = r.fields[i];
    }
    if (changed || kind != k->kind || k->length == LONGEST_RUN) end_run(k);
    k->kind = kind;
    if (changed) put_byte(k, changed);
    else k->length++;
    for (; changed; changed &= changed - 1) put_step(k, k->step.fields[hl_trailing_zeros(changed)]);
}

static void pack(hl_pages *pages, hl_page *p) {
    hl_shadow_cell *cells = p->cells, *end = cells + (HL_GLOBAL_PAGE_BYTES >> p->shift);
    coder k = {.pool = &pages->rest, .parcel = hl_pool_take(&pages->rest, sizeof(parcel))};
    *p = (hl_page){.packed = k.parcel, .shift = p->shift};
    uint32_t most = 0;
    for (const hl_shadow_cell *at = cells; at < end; at++) put_record(&k, record_of(&at->write));
    for (const hl_shadow_cell *at = cells; at < end; at++) {
        const hl_crowd *all = crowd_of(at);
        record readers = all ? (record){{all->count, all->capacity, all->kinds}} : (record){{at->one.time != 0}};
        put_record(&k, readers);
        if (readers.fields[0] > most) most = readers.fields[0];
    }
    for (uint32_t i = 0; i < most; i++)
        for (hl_shadow_cell *at = cells; at < end; at++)
            if (reader_of(at, i)) put_record(&k, record_of(reader_of(at, i)));
    end_run(&k);
    for (const hl_shadow_cell *at = cells; at < end; at++)
        if (crowd_of(at)) hl_pool_give(&pages->open, at->many.all, hl_crowd_bytes(at->many.all->capacity));
    hl_pool_give(&pages->open, cells, (size_t)(end - cells) * sizeof *cells);
}

/* Unpacking */

static uint32_t get_byte(coder *k) {
    if (k->at == sizeof k->parcel->bytes) {
        parcel *next = k->parcel->next;
        hl_pool_give(k->pool, k->parcel, sizeof(parcel));
        k->parcel = next;
        k->at = 0;
    }
    return k->parcel->bytes[k->at++];
}

static uint32_t get_step(coder *k) {
    uint32_t bits = 0;
    for (uint32_t shift = 0, byte = 0x80; byte & 0x80; shift += 7) bits |= ((byte = get_byte(k)) & 0x7f) << shift;
    return bits >> 1 ^ -(bits & 1);
}

static record get_record(coder *k) {
    if (!k->length) {
        uint32_t byte = get_byte(k);
        k->kind = byte & (EMPTY_RUN | STEADY_RUN);
        k->length = k->kind ? byte & LONGEST_RUN : 1;
        for (; !k->kind && byte; byte &= byte - 1) k->step.fields[hl_trailing_zeros(byte)] = get_step(k);
    }
    k->length--;
    if (k->kind == EMPTY_RUN) return (record){{0}};
    for (uint32_t i = 0; i < FIELDS; i++) k->last.fields[i] += k->step.fields[i];
    return k->last;
}

static void unpack(hl_pages *pages, hl_page *p) {
    size_t count = HL_GLOBAL_PAGE_BYTES >> p->shift;
    hl_shadow_cell *cells = p->cells = hl_pool_take(&pages->open, count * sizeof *cells), *end = cells + count;
    coder k = {.pool = &pages->rest, .parcel = p->packed};
    uint32_t most = 0;
    pages->debt += (int64_t)count;
    for (hl_shadow_cell *at = cells; at < end; at++) at->write = access_of(get_record(&k));
    for (hl_shadow_cell *at = cells; at < end; at++) {
        record readers = get_record(&k);
        uint32_t capacity = readers.fields[1];
        if (readers.fields[0] > most) most = readers.fields[0];
        if (!pages->spare) pages->debt += readers.fields[0];
        at->one = (hl_access){.time = capacity ? HL_CROWDED : readers.fields[0]};
        if (!capacity) continue;
        at->many.all = hl_pool_take(&pages->open, hl_crowd_bytes(capacity));
        *at->many.all = (hl_crowd){.count = readers.fields[0], .capacity = capacity, .kinds = readers.fields[2]};
    }
    for (uint32_t i = 0; i < most; i++)
        for (hl_shadow_cell *at = cells; at < end; at++)
            if (reader_of(at, i)) *reader_of(at, i) = access_of(get_record(&k));
    hl_pool_give(k.pool, k.parcel, sizeof(parcel));
    if (pages->debt <= (pages->spare ? EASY_CREDIT : HARD_CREDIT)) return;
    size_t more = (LEAST_OPEN_BYTES + pages->allowance) / 2;
    if (pages->spare && more > pages->spare) more = pages->spare;
    pages->spare -= pages->spare ? more : 0;
    pages->allowance += more;
    pages->debt = 0;
}

/* The open pages */

static void enqueue(hl_pages *pages, hl_page *p) {
    p->next = NULL;
    *(pages->oldest ? &pages->newest->next : &pages->oldest) = p;
    pages->newest = p;
}

/* A page that has been used since it last came round goes to the back of the queue. */
static void make_room(hl_pages *pages) {
    while (pages->oldest && pages->open.held > LEAST_OPEN_BYTES + pages->allowance) {
        hl_page *p = pages->oldest;
        pages->oldest = p->next;
        if (p->is_recent) enqueue(pages, p);
        else pack(pages, p);
        p->is_recent = false;
    }
}

static hl_page *find_page(hl_pages *pages, uint64_t number) {
    uint64_t key = number / SHELF_PAGES + 1;
    if (key != pages->last_key) {
        hl_page *shelf = hl_map_find(&pages->shelves, key);
        if (!shelf)
            hl_map_add(&pages->shelves, &pages->rest, key,
                       shelf = hl_pool_take_zeroed(&pages->rest, SHELF_PAGES * sizeof *shelf));
        pages->last_key = key;
        pages->last_shelf = shelf;
    }
    return &pages->last_shelf[number % SHELF_PAGES];
}

hl_page *hl_open_page(hl_pages *pages, uint64_t number) {
    make_room(pages);
    pages->debt = hl_max(pages->debt - (pages->spare ? EASY_SHARE : HARD_SHARE), 0);
    hl_page *p = find_page(pages, number);
    p->is_recent = true;
    if (p->is_open) return p;
    if (p->packed) unpack(pages, p);
    else pages->allowance += HL_GLOBAL_PAGE_BYTES / 2;
    p->is_open = true;
    enqueue(pages, p);
    return p;
}
