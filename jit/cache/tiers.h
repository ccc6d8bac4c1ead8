/* The cache's two tiers. Each keeps strings of bytes by key, up to a size, and drops the least recently used. Threads may share
 * either. A `find` copies into the empty `out`, and a `keep` that fails loses nothing but that entry. */
#ifndef HL_CACHE_TIERS_H
#define HL_CACHE_TIERS_H

#include "base/text.h"
#include "cache/key.h"

#include <pthread.h>
#include <stdatomic.h>

/* A tier whose `limit` is 0 keeps nothing. */
typedef struct hl_memory_tier {
    pthread_mutex_t lock;
    uint64_t limit, bytes;
    struct hl_memory_entry *newest, *oldest, *buckets[1024];
} hl_memory_tier;

bool hl_memory_find(hl_memory_tier *tier, const hl_key *key, hl_text *out);
void hl_memory_keep(hl_memory_tier *tier, const hl_key *key, const hl_text *bytes);
/* Drops everything, and sets the limit to 0. */
void hl_memory_close(hl_memory_tier *tier);

typedef struct hl_disk_tier {
    hl_text folder;
    uint64_t limit;
    _Atomic uint64_t failures;
    pthread_mutex_t lock; /* over `room`, and held while trimming */
    uint64_t room;        /* the bytes that may be written before the folder is measured again */
} hl_disk_tier;

bool hl_disk_find(hl_disk_tier *tier, const hl_key *key, hl_text *out);
void hl_disk_keep(hl_disk_tier *tier, const hl_key *key, const hl_text *bytes);

#endif
