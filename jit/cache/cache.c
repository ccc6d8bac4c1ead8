/* The cache: saved programs and cubins, in two tiers. It holds bytes and no programs, so its size is known, and a program can
 * refer to it with no cycle. */
#include "cache/cache.h"

#include "cache/files.h"
#include "cache/tiers.h"
#include "codegen/saved.h"

static const uint64_t default_disk_bytes = UINT64_C(1) << 30, default_memory_bytes = UINT64_C(64) << 20;

struct haul_cache {
    hl_cubin_store store;
    atomic_uint references; /* the user's, and one for each program */
    hl_memory_tier memory;
    hl_disk_tier disk;
    _Atomic uint64_t counts[HAUL_CACHE_CUBIN_HITS + 1];
};

/* Returns the counter that tells where the bytes were, if anywhere. */
static haul_cache_counter find(haul_cache *cache, const hl_key *key, hl_text *out) {
    if (hl_memory_find(&cache->memory, key, out)) return HAUL_CACHE_MEMORY_HITS;
    if (!hl_disk_find(&cache->disk, key, out)) return HAUL_CACHE_MISSES;
    hl_memory_keep(&cache->memory, key, out);
    return HAUL_CACHE_DISK_HITS;
}

static void keep(haul_cache *cache, const hl_key *key, const hl_text *bytes) {
    hl_memory_keep(&cache->memory, key, bytes);
    hl_disk_keep(&cache->disk, key, bytes);
}

static void lend_store(haul_cache *cache, haul_program *program) {
    cache->references++;
    program->store = &cache->store;
}

haul_program *hl_cache_find_program(haul_cache *cache, const hl_key *key) {
    hl_text bytes = {0};
    haul_program *program = NULL;
    haul_cache_counter counter = find(cache, key, &bytes);
    if (counter != HAUL_CACHE_MISSES && hl_program_adopt(&bytes, &program, NULL) == HAUL_OK) lend_store(cache, program);
    cache->counts[program ? counter : HAUL_CACHE_MISSES]++;
    return program;
}

void hl_cache_keep_program(haul_cache *cache, const hl_key *key, haul_program *program) {
    const char *bytes = NULL;
    lend_store(cache, program);
    if (haul_program_output(program, HAUL_OUTPUT_SAVED, &bytes, NULL, NULL) == HAUL_OK)
        keep(cache, key, &program->outputs[HAUL_OUTPUT_SAVED]);
}

static hl_key cubin_key(const char *maker, const hl_text *ptx) {
    hl_hasher h;
    hl_hash_begin(&h, "cubin");
    hl_hash_string(&h, maker);
    hl_hash_bytes(&h, ptx->data, ptx->length);
    return hl_hash_end(&h);
}

static bool find_cubin(hl_cubin_store *store, const char *maker, const hl_text *ptx, hl_text *out_cubin) {
    haul_cache *cache = (haul_cache *)store;
    hl_key key = cubin_key(maker, ptx);
    bool found = find(cache, &key, out_cubin) != HAUL_CACHE_MISSES;
    cache->counts[HAUL_CACHE_CUBIN_HITS] += found;
    return found;
}

static void keep_cubin(hl_cubin_store *store, const char *maker, const hl_text *ptx, const hl_text *cubin) {
    hl_key key = cubin_key(maker, ptx);
    keep((haul_cache *)store, &key, cubin);
}

static void release(hl_cubin_store *store) {
    haul_cache *cache = (haul_cache *)store;
    if (atomic_fetch_sub(&cache->references, 1) > 1) return;
    pthread_mutex_destroy(&cache->memory.lock);
    pthread_mutex_destroy(&cache->disk.lock);
    hl_text_release(&cache->disk.folder);
    hl_free(cache);
}

haul_status haul_cache_create(const haul_cache_options *options, haul_cache **out_cache, haul_diag **out_diag) {
    if (!out_cache) return hl_fail(out_diag, HAUL_ERROR_ARGUMENT, "haul_cache_create: out_cache is NULL");
    *out_cache = NULL;
    haul_cache_options ours;
    if (!hl_read_options(&ours, sizeof ours, options))
        return hl_fail(out_diag, HAUL_ERROR_ARGUMENT, "haul_cache_create: set the options' size to sizeof(haul_cache_options)");
    uint32_t unknown = ours.flags & ~(HAUL_CACHE_NO_DISK | HAUL_CACHE_NO_MEMORY);
    if (unknown) return hl_fail(out_diag, HAUL_ERROR_ARGUMENT, "haul_cache_create: the flags hold the unknown bits %#x", unknown);

    haul_cache *cache = hl_malloc(sizeof *cache);
    if (!cache) return hl_fail_memory(out_diag);
    cache->store = (hl_cubin_store){find_cubin, keep_cubin, release};
    cache->references = 1;
    pthread_mutex_init(&cache->memory.lock, NULL);
    pthread_mutex_init(&cache->disk.lock, NULL);
    if (!(ours.flags & HAUL_CACHE_NO_MEMORY)) cache->memory.limit = ours.memory_bytes ? ours.memory_bytes : default_memory_bytes;
    if (!(ours.flags & HAUL_CACHE_NO_DISK) &&
        hl_find_folder(&cache->disk.folder, ours.folder, "HAUL_CACHE_DIR", "XDG_CACHE_HOME", ".cache", "haul"))
        cache->disk.limit = ours.disk_bytes ? ours.disk_bytes : default_disk_bytes;
    *out_cache = cache;
    return HAUL_OK;
}

void haul_cache_destroy(haul_cache *cache) {
    if (!cache) return;
    hl_memory_close(&cache->memory);
    release(&cache->store);
}

uint64_t haul_cache_count(const haul_cache *cache, haul_cache_counter counter) {
    if (!cache || counter >= HL_COUNT(cache->counts)) return 0;
    return counter == HAUL_CACHE_DISK_FAILURES ? cache->disk.failures : cache->counts[counter];
}
