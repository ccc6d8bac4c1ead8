/* The host's own memory, which a kernel may reach by its address. The process's mappings say what an access may touch without a
 * crash. Few kernels ask, so a worker reads them when the first one does. */
#include "cpu/machine.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct mapping {
    uint64_t start, end;
    bool writable;
} mapping;

/* Each line begins "start-end rw", and they ascend. The list ends with a mapping that holds nothing. */
static void list_mappings(hl_text *list) {
    FILE *file = fopen("/proc/self/maps", "re");
    char range[40], rights[5];
    while (file && fscanf(file, "%39s %4s%*[^\n]", range, rights) == 2) {
        char *dash;
        mapping m = {.start = strtoull(range, &dash, 16), .writable = rights[1] == 'w'};
        m.end = strtoull(dash + 1, NULL, 16);
        if (rights[0] == 'r') hl_text_append(list, &m, sizeof m);
    }
    if (file) (void)fclose(file);
    hl_text_append(list, &(mapping){UINT64_MAX, UINT64_MAX, false}, sizeof(mapping));
}

static int compare(const void *address, const void *item) {
    const mapping *m = item;
    return (*(const uint64_t *)address >= m->end) - (*(const uint64_t *)address < m->start);
}

bool hl_host_allows(hl_cluster *c, uint64_t address, uint64_t bytes, bool writes) {
    hl_text *list = &c->worker->mappings;
    if (!list->length) list_mappings(list);
    if (list->failed) c->pool.owner.exhausted(c->pool.owner.context);
    const mapping *m = bsearch(&address, list->data, list->length / sizeof *m, sizeof *m, compare);
    for (; m && (m->writable || !writes); m++) {
        if (bytes <= m->end - address) return true;
        if (m[1].start != m->end) break;
    }
    return false;
}
