/* The accesses of one page agree in most of their bits, however irregular they are: what differs is mostly the thread and the
 * cluster. So a table keeps the common bits once, and each access is an entry of one size: a key, and then the bits that differ.
 * The key says whose write or reader it is, and the entries are in the order of their keys. */
#include "cpu/table.h"

#include <string.h>

enum { WORDS = sizeof(hl_access) / sizeof(uint32_t), HEAP_OVERHEAD = 16 };

typedef unsigned __int128 packed;

typedef struct bits {
    uint32_t words[WORDS];
} bits;

/* What the entries have in common. It is empty until `sample` has a time. */
typedef struct pattern {
    bits sample, varying;
} pattern;

struct hl_table {
    pattern pattern;
    uint32_t length, first_length, room; /* in entries */
    uint16_t entry_bytes, cells;
    uint8_t entries[]; /* and then enough bytes that a whole `packed` can be loaded from the last */
};

/* An access's slot mostly goes with its thread. */
static bits bits_of(hl_access access) {
    bits b;
    access.slot -= access.thread;
    memcpy(&b, &access, sizeof b);
    return b;
}

static hl_access access_of(bits b) {
    hl_access access;
    memcpy(&access, &b, sizeof b);
    access.slot += access.thread;
    return access;
}

static void admit(pattern *p, hl_access access) {
    bits b = bits_of(access);
    if (!access_of(p->sample).time) p->sample = b;
    for (uint32_t i = 0; i < WORDS; i++) p->varying.words[i] |= b.words[i] ^ p->sample.words[i];
}

/* Returns how many accesses the cells have. */
static uint32_t admit_cells(pattern *p, hl_shadow_cell *cells, uint32_t count) {
    uint32_t length = 0;
    for (hl_shadow_cell *at = cells; at < cells + count; at++) {
        if (at->write.time) admit(p, at->write);
        for (uint32_t i = 0; i < hl_reader_count(at); i++) admit(p, hl_readers_of(at)[i]);
        length += (at->write.time != 0) + hl_reader_count(at);
    }
    return length;
}

/* Entries */

static uint32_t entry_bytes_of(const pattern *p) {
    int varying = 0;
    for (uint32_t i = 0; i < WORDS; i++) varying += __builtin_popcount(p->varying.words[i]);
    return 1 + (uint32_t)(varying + 7) / 8;
}

/* The lowest run of set bits, which it clears. */
static uint64_t take_run(uint64_t *mask, uint32_t *out_start, uint32_t *out_length) {
    *out_start = (uint32_t)__builtin_ctzll(*mask);
    *out_length = (uint32_t)__builtin_ctzll(~(*mask >> *out_start));
    uint64_t run = (((uint64_t)1 << *out_length) - 1) << *out_start;
    *mask &= ~run;
    return run;
}

static size_t offset_of(const hl_table *table, uint32_t entry) { return (size_t)entry * table->entry_bytes; }
static uint32_t key_of(const hl_table *table, uint32_t entry) { return table->entries[offset_of(table, entry)]; }

static void put_entry(hl_table *table, uint32_t entry, uint32_t key, hl_access access) {
    bits b = bits_of(access);
    packed value = 0;
    for (uint32_t i = 0, at = 0, start, length; i < WORDS; i++)
        for (uint64_t mask = table->pattern.varying.words[i]; mask; at += length) {
            uint64_t run = take_run(&mask, &start, &length);
            value |= (packed)((b.words[i] & run) >> start) << at;
        }
    uint8_t *bytes = table->entries + offset_of(table, entry);
    bytes[0] = (uint8_t)key;
    for (uint32_t i = 1; i < table->entry_bytes; i++, value >>= 8) bytes[i] = (uint8_t)value;
}

static hl_access get_entry(const hl_table *table, uint32_t entry) {
    bits b = table->pattern.sample;
    packed value;
    memcpy(&value, table->entries + offset_of(table, entry) + 1, sizeof value);
    for (uint32_t i = 0, start, length; i < WORDS; i++)
        for (uint64_t mask = table->pattern.varying.words[i]; mask; value >>= length) {
            uint64_t run = take_run(&mask, &start, &length);
            b.words[i] = (uint32_t)((b.words[i] & ~run) | ((uint64_t)value << start & run));
        }
    return access_of(b);
}

/* A cell's write has twice its index for a key, and its readers one more. Returns the entry after them. */
static uint32_t put_cell(hl_table *table, uint32_t entry, uint32_t index, hl_shadow_cell *at) {
    if (at->write.time) put_entry(table, entry++, 2 * index, at->write);
    for (uint32_t i = 0; i < hl_reader_count(at); i++) put_entry(table, entry++, 2 * index + 1, hl_readers_of(at)[i]);
    return entry;
}

/* The cell's entries. The search starts where they would be if all cells had as many, since that touches the least memory. */
static uint32_t find_cell(const hl_table *table, uint32_t index, uint32_t *out_end) {
    uint32_t first = table->length * index / table->cells;
    while (first > 0 && key_of(table, first - 1) >= 2 * index) first--;
    while (first < table->length && key_of(table, first) < 2 * index) first++;
    for (*out_end = first; *out_end < table->length && key_of(table, *out_end) / 2 == index;) ++*out_end;
    return first;
}

/* Tables */

static size_t bytes_for(uint32_t room, uint32_t entry_bytes) {
    return sizeof(hl_table) + (size_t)room * entry_bytes + sizeof(packed);
}

static hl_table *allocate(hl_table_heap *heap, const pattern *p, uint32_t room, uint32_t cells) {
    uint32_t entry_bytes = entry_bytes_of(p);
    size_t bytes = bytes_for(room, entry_bytes), held = heap->held + bytes + HEAP_OVERHEAD;
    if (held > heap->most_held) {
        heap->owner.grows(heap->owner.context, held - heap->most_held);
        heap->most_held = held;
    }
    hl_table *table = hl_malloc(bytes);
    if (!table) {
        heap->owner.exhausted(heap->owner.context);
        __builtin_unreachable();
    }
    heap->held = held;
    *table = (hl_table){.pattern = *p, .room = room, .entry_bytes = (uint16_t)entry_bytes, .cells = (uint16_t)cells};
    return table;
}

size_t hl_table_bytes(hl_shadow_cell *cells, uint32_t count) {
    pattern p = {0};
    uint32_t length = admit_cells(&p, cells, count);
    return bytes_for(length, entry_bytes_of(&p)) + HEAP_OVERHEAD;
}

hl_table *hl_table_create(hl_table_heap *heap, hl_shadow_cell *cells, uint32_t count) {
    pattern p = {0};
    uint32_t length = admit_cells(&p, cells, count);
    hl_table *table = allocate(heap, &p, length, count);
    table->first_length = length;
    for (uint32_t i = 0; i < count; i++) table->length = put_cell(table, table->length, i, &cells[i]);
    return table;
}

void hl_table_destroy(hl_table_heap *heap, hl_table *table) {
    heap->held -= bytes_for(table->room, table->entry_bytes) + HEAP_OVERHEAD;
    hl_free(table);
}

bool hl_table_has_doubled(const hl_table *table) { return table->length >= 2 * hl_max(table->first_length, table->cells); }

void hl_table_get(const hl_table *table, uint32_t index, hl_pool *crowds, hl_shadow_cell *out_cell) {
    uint32_t end, entry = find_cell(table, index, &end);
    out_cell->write = entry < end && key_of(table, entry) % 2 == 0 ? get_entry(table, entry++) : (hl_access){0};
    hl_expect_readers(crowds, out_cell, end - entry);
    for (uint32_t i = 0; entry + i < end; i++) hl_set_reader(out_cell, i, get_entry(table, entry + i));
}

/* Most tables end with one access for each cell, so they get no room beyond that until they need it. */
static uint32_t room_for(const hl_table *table, uint32_t length) {
    uint32_t room = length + length / 8 + 4;
    if (length <= table->room) return table->room;
    return length <= table->cells && room > table->cells ? table->cells : room;
}

void hl_table_set(hl_table_heap *heap, hl_table **table, uint32_t index, hl_shadow_cell *cell) {
    hl_table *old = *table, *to = old;
    pattern p = old->pattern;
    uint32_t end, first = find_cell(old, index, &end), own = admit_cells(&p, cell, 1), length = old->length - (end - first) + own;
    bool fits = memcmp(&p, &old->pattern, sizeof p) == 0;
    if (!fits || length > old->room) {
        to = allocate(heap, &p, room_for(old, length), old->cells);
        to->length = old->length;
        to->first_length = old->first_length;
        if (fits) memcpy(to->entries, old->entries, offset_of(old, old->length));
        for (uint32_t i = 0; !fits && i < old->length; i++) put_entry(to, i, key_of(old, i), get_entry(old, i));
        hl_table_destroy(heap, old);
        *table = to;
    }
    if (length != to->length)
        memmove(to->entries + offset_of(to, first + own), to->entries + offset_of(to, end), offset_of(to, to->length - end));
    to->length = length;
    put_cell(to, first, index, cell);
}
