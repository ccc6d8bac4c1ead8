/* Memory for the model and the checker. It is taken and given back at every step, and dropped all at once when a cluster ends,
 * which may be in the middle of anything. */
#ifndef HL_CPU_POOL_H
#define HL_CPU_POOL_H

#include "base/memory.h"

/* What one core writes slows another that reads anything within so many bytes of it. */
enum { HL_CACHE_LINES = 128 };

typedef struct hl_pool_owner {
    void (*exhausted)(void *context);           /* does not return */
    void (*grows)(void *context, size_t bytes); /* nor does this, if the pool may not take so many more from the heap */
    void *context;
} hl_pool_owner;

/* All zeros is empty, once `owner` is set. */
typedef struct hl_pool {
    struct hl_pool_chunk *first, *current;
    size_t used;     /* of the current chunk */
    size_t held;     /* in all pieces that have not been given back */
    void *spare[64]; /* those that have, by the power of two of their size */
    hl_pool_owner owner;
} hl_pool;

/* Not zeroed, and aligned to 16 bytes. */
void *hl_pool_take(hl_pool *pool, size_t bytes);
void *hl_pool_take_zeroed(hl_pool *pool, size_t bytes);
/* Accepts NULL. */
void hl_pool_give(hl_pool *pool, void *piece, size_t bytes);
/* Takes everything back, and keeps the memory for the next round. */
void hl_pool_rewind(hl_pool *pool);
void hl_pool_release(hl_pool *pool);

/* A hash table from keys other than 0 to pointers. All zeros is empty. */
typedef struct hl_map {
    struct hl_map_entry *entries;
    size_t count, capacity;
} hl_map;

/* NULL if the key is not there. */
void *hl_map_find(const hl_map *map, uint64_t key);
/* For a key that is not there. */
void hl_map_add(hl_map *map, hl_pool *pool, uint64_t key, void *value);

#endif
