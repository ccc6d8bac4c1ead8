#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_OPTIONS_BYTES = 4096 };

void *hl_malloc(size_t bytes) { return calloc(1, bytes ? bytes : 1); }
void *hl_realloc(void *pointer, size_t bytes) { return realloc(pointer, bytes ? bytes : 1); }
void hl_free(void *pointer) { free(pointer); }

bool hl_read_options(void *ours, size_t our_size, const void *theirs) {
    memset(ours, 0, our_size);
    if (!theirs) return true;
    uint32_t size;
    memcpy(&size, theirs, sizeof size);
    if (size < sizeof size || size > MAX_OPTIONS_BYTES || size % sizeof size) return false;
    for (size_t at = our_size; at < size; at++)
        if (((const unsigned char *)theirs)[at]) return false;
    memcpy(ours, theirs, size < our_size ? size : our_size);
    return true;
}
