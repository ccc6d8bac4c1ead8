/* Pieces whose sizes are powers of two, cut from chunks; and a hash table made of them. */
#include "cpu/pool.h"

#include <stdalign.h>
#include <string.h>

enum { SMALLEST_CLASS = 4, FIRST_CHUNK_BYTES = 8 << 10, CHUNK_BYTES = 256 << 10, FIRST_ENTRIES = 64 };

typedef struct hl_pool_chunk {
    struct hl_pool_chunk *next;
    size_t bytes;
    char margin[HL_CACHE_LINES]; /* and one more after the data, since the neighbours in the heap may be read by every worker */
    alignas(16) char data[];
} chunk;

static unsigned class_of(size_t bytes) {
    return bytes <= 1U << SMALLEST_CLASS ? SMALLEST_CLASS : 64 - (unsigned)__builtin_clzll(bytes - 1);
}

static void next_chunk(hl_pool *pool, size_t bytes) {
    chunk **link = pool->current ? &pool->current->next : &pool->first;
    while (*link && (*link)->bytes < bytes) link = &(*link)->next;
    if (!*link) {
        /* A small launch would spend most of its time on zeroing large chunks. */
        size_t room = (size_t)hl_max((int64_t)bytes, hl_min(hl_max((int64_t)pool->held, FIRST_CHUNK_BYTES), CHUNK_BYTES));
        pool->owner.grows(pool->owner.context, room);
        *link = hl_malloc(sizeof(chunk) + room + HL_CACHE_LINES);
        if (!*link) {
            pool->owner.exhausted(pool->owner.context);
            __builtin_unreachable();
        }
        (*link)->bytes = room;
    }
    pool->current = *link;
    pool->used = 0;
}

void *hl_pool_take(hl_pool *pool, size_t bytes) {
    unsigned size_class = class_of(bytes);
    void *piece = pool->spare[size_class];
    pool->held += (size_t)1 << size_class;
    if (piece) {
        memcpy((void *)&pool->spare[size_class], piece, sizeof piece);
        return piece;
    }
    bytes = (size_t)1 << size_class;
    if (!pool->current || bytes > pool->current->bytes - pool->used) next_chunk(pool, bytes);
    pool->used += bytes;
    return pool->current->data + pool->used - bytes;
}

void *hl_pool_take_zeroed(hl_pool *pool, size_t bytes) { return memset(hl_pool_take(pool, bytes), 0, bytes); }

void hl_pool_give(hl_pool *pool, void *piece, size_t bytes) {
    if (!piece) return;
    pool->held -= (size_t)1 << class_of(bytes);
    memcpy(piece, (const void *)&pool->spare[class_of(bytes)], sizeof piece);
    pool->spare[class_of(bytes)] = piece;
}

void hl_pool_rewind(hl_pool *pool) {
    pool->current = NULL;
    pool->held = 0;
    memset((void *)pool->spare, 0, sizeof pool->spare);
}

void hl_pool_release(hl_pool *pool) {
    while (pool->first) {
        chunk *next = pool->first->next;
        hl_free(pool->first);
        pool->first = next;
    }
    hl_pool_rewind(pool);
}

typedef struct hl_map_entry {
    uint64_t key;
    void *value;
} entry;

static entry *entry_for(const hl_map *map, uint64_t key) {
    size_t at = (size_t)(key * 0x9e3779b97f4a7c15 >> 32);
    while (map->entries[at &= map->capacity - 1].key && map->entries[at].key != key) at++;
    return &map->entries[at];
}

void *hl_map_find(const hl_map *map, uint64_t key) { return map->count ? entry_for(map, key)->value : NULL; }

void hl_map_add(hl_map *map, hl_pool *pool, uint64_t key, void *value) {
    if (2 * map->count >= map->capacity) {
        hl_map larger = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : FIRST_ENTRIES};
        larger.entries = hl_pool_take_zeroed(pool, larger.capacity * sizeof(entry));
        for (size_t i = 0; i < map->capacity; i++)
            if (map->entries[i].key) *entry_for(&larger, map->entries[i].key) = map->entries[i];
        hl_pool_give(pool, map->entries, map->capacity * sizeof(entry));
        *map = larger;
    }
    *entry_for(map, key) = (entry){key, value};
    map->count++;
}
