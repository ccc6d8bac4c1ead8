/* Whether the checker's memory will fit. A run is refused beforehand by an estimate, and is stopped if it outgrows its limit all
 * the same, since a host that overcommits would otherwise kill the process. */
#include "cpu/findings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum { KIB = 1 << 10, MIB = 1 << 20 };
/* Nobody asks the host about less than this. */
enum { SURELY_FREE = 64 * MIB };
/* What may be spent on speed: a part of a limit that the caller has set, and never more than this. */
enum { SPARE_PART = 32, MOST_SPARE = 256 * MIB };
/* What a block is taken to touch of one view by loops or copies, unless the grid is only as large as the device. */
enum { BLOCK_REACH = 16 * MIB };
/* For a byte that a kernel touches: the usual size of its packed shadow, and of its mark in a footprint. */
static const double shadow_bytes = 1.5, footprint_bytes = 0.5;

#define OTHER_WAYS "(sample_blocks, or --sample), change the limit (memory_limit, or --memory-limit), or run it unchecked"

/* The number that follows `key` at the start of a line. */
static uint64_t number_in(const char *path, const char *key, uint64_t otherwise) {
    FILE *file = fopen(path, "re");
    char line[128];
    uint64_t number = otherwise;
    while (file && fgets(line, sizeof line, file)) {
        if (strncmp(line, key, strlen(key)) != 0) continue;
        char *start = line + strlen(key), *end;
        uint64_t found = strtoull(start, &end, 10);
        if (end != start) number = found;
        break;
    }
    if (file) (void)fclose(file);
    return number;
}

static uint64_t least_left(uint64_t so_far, uint64_t limit, uint64_t used) {
    uint64_t left = limit > used ? limit - used : 0;
    return left < so_far ? left : so_far;
}

/* By the host, by either version of a container's control group, and by the process's own limit. */
static uint64_t free_bytes(void) {
    uint64_t left = number_in("/proc/meminfo", "MemAvailable:", UINT64_MAX / KIB) * KIB;
    left = least_left(left, number_in("/sys/fs/cgroup/memory.max", "", UINT64_MAX),
                      number_in("/sys/fs/cgroup/memory.stat", "anon ", 0));
    left = least_left(left, number_in("/sys/fs/cgroup/memory/memory.limit_in_bytes", "", UINT64_MAX),
                      number_in("/sys/fs/cgroup/memory/memory.stat", "total_rss ", 0));
    struct rlimit space;
    if (getrlimit(RLIMIT_AS, &space) != 0) return left;
    return least_left(left, space.rlim_cur, number_in("/proc/self/status", "VmSize:", 0) * KIB);
}

static bool fits(hl_run *run, double bytes) {
    if (!run->options.memory_limit && bytes <= SURELY_FREE) return true;
    /* The kernel's own first writes take memory too. */
    if (!run->options.memory_limit) run->options.memory_limit = run->kept_bytes + free_bytes() / 8 * 7 + 1;
    return bytes <= (double)run->options.memory_limit;
}

static bool is_persistent(const hl_signature *signature) {
    for (uint32_t i = 0; i < signature->steps.count; i++)
        if (signature->steps.items[i].code == HL_RESIDENT_BLOCKS) return true;
    return false;
}

/* All of a view, unless the grid is too small for that. */
static double bytes_touched(const hl_run *run, uint32_t param) {
    const hl_buffer *buffer = &run->buffers[param];
    double whole = (double)buffer->bytes, dense = haul_type_size(buffer->param->info.type), by_block = 0;
    for (uint32_t dim = 0; buffer->bytes && dim < buffer->param->info.rank; dim++) dense *= (double)buffer->argument->shape[dim];
    if (dense < whole) whole = dense;
    bool is_open = false;
    for (uint32_t i = 0; i < run->code->points.count; i++) {
        const hl_point *p = run->code->points.items[i];
        if (p->global != param) continue;
        is_open |= p->in_loop || !p->bytes;
        by_block += (double)p->bytes * run->block_threads;
    }
    if (is_open && is_persistent(run->signature)) return whole;
    double reach = (is_open ? BLOCK_REACH : by_block) * (double)run->grid_clusters * run->cluster_blocks;
    return reach < whole ? reach : whole;
}

haul_status hl_check_room(hl_run *run, haul_diag **out_diag) {
    uint64_t part = run->options.memory_limit / SPARE_PART;
    run->spare_bytes = part && part < MOST_SPARE ? part : MOST_SPARE;
    double needed = 0, share = (double)run->clusters / (double)run->grid_clusters;
    for (uint32_t i = 0; i < run->signature->params.count; i++)
        if (run->buffers[i].watched)
            needed += bytes_touched(run, i) * (run->buffers[i].is_shadowed * shadow_bytes + !!run->footprint * footprint_bytes);
    if (fits(run, needed * share)) return HAUL_OK;
    double limit = (double)run->options.memory_limit;
    uint64_t clusters = (uint64_t)hl_max((int64_t)((double)run->grid_clusters * limit / needed / 2), 1);
    return hl_fail(out_diag, HAUL_ERROR_MEMORY,
                   "checking '%s' would take about %.1f MiB of memory, and there is room for %.1f MiB; check a sample such as "
                   "%llu of its %llu blocks " OTHER_WAYS,
                   run->signature->name, needed * share / MIB, limit / MIB, (unsigned long long)clusters * run->cluster_blocks,
                   (unsigned long long)run->grid_clusters * run->cluster_blocks);
}

bool hl_take_room(hl_run *run, size_t bytes) {
    if (!run->checked) return true;
    if (fits(run, (double)(run->kept_bytes + bytes))) {
        run->kept_bytes += bytes;
        return true;
    }
    hl_give_up(run, HAUL_ERROR_MEMORY, HL_NOWHERE,
               "checking '%s' has filled the %.1f MiB of memory that there is room for, after %llu of its %llu blocks; check a "
               "sample of fewer " OTHER_WAYS,
               run->signature->name, (double)run->options.memory_limit / MIB,
               (unsigned long long)atomic_load(&run->ended) * run->cluster_blocks,
               (unsigned long long)run->grid_clusters * run->cluster_blocks);
    return false;
}
