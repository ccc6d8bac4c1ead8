/* The tier in memory: a hash table whose entries also form a list by their last use. */
#include "cache/tiers.h"

#include <string.h>

typedef struct hl_memory_entry {
    hl_key key;
    struct hl_memory_entry *next, *newer, *older;
    size_t size;
    char bytes[];
} entry;

/* The link that leads to the key's entry, or the NULL at the end of its bucket. */
static entry **link_to(hl_memory_tier *tier, const hl_key *key) {
    entry **link = &tier->buckets[(key->bytes[0] << 8 | key->bytes[1]) % HL_COUNT(tier->buckets)];
    while (*link && memcmp(&(*link)->key, key, sizeof *key) != 0) link = &(*link)->next;
    return link;
}

static void unlist(hl_memory_tier *tier, const entry *e) {
    *(e->newer ? &e->newer->older : &tier->newest) = e->older;
    *(e->older ? &e->older->newer : &tier->oldest) = e->newer;
}

static void list_as_newest(hl_memory_tier *tier, entry *e) {
    e->newer = NULL;
    e->older = tier->newest;
    *(e->older ? &e->older->newer : &tier->oldest) = e;
    tier->newest = e;
}

static void drop(hl_memory_tier *tier, const hl_key *key) {
    entry **link = link_to(tier, key), *e = *link;
    if (!e) return;
    *link = e->next;
    unlist(tier, e);
    tier->bytes -= sizeof *e + e->size;
    hl_free(e);
}

static void shrink_to(hl_memory_tier *tier, uint64_t bytes) {
    while (tier->bytes > bytes) drop(tier, &tier->oldest->key);
}

bool hl_memory_find(hl_memory_tier *tier, const hl_key *key, hl_text *out) {
    pthread_mutex_lock(&tier->lock);
    entry *e = *link_to(tier, key);
    if (e) {
        unlist(tier, e);
        list_as_newest(tier, e);
        hl_text_append(out, e->bytes, e->size);
    }
    pthread_mutex_unlock(&tier->lock);
    if (out->failed) hl_text_release(out);
    return out->data != NULL;
}

void hl_memory_keep(hl_memory_tier *tier, const hl_key *key, const hl_text *bytes) {
    size_t size = sizeof(entry) + bytes->length;
    pthread_mutex_lock(&tier->lock);
    entry *e = size <= tier->limit ? hl_realloc(NULL, size) : NULL;
    if (e) {
        *e = (entry){.key = *key, .size = bytes->length};
        memcpy(e->bytes, bytes->data, bytes->length);
        drop(tier, key);
        shrink_to(tier, tier->limit - size);
        *link_to(tier, key) = e;
        list_as_newest(tier, e);
        tier->bytes += size;
    }
    pthread_mutex_unlock(&tier->lock);
}

void hl_memory_close(hl_memory_tier *tier) {
    pthread_mutex_lock(&tier->lock);
    tier->limit = 0;
    shrink_to(tier, 0);
    pthread_mutex_unlock(&tier->lock);
}
