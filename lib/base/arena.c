#include "base/arena.h"

#include <stdalign.h>
#include <stdio.h>
#include <string.h>

enum { FIRST_BLOCK_BYTES = 16 << 10, MAX_BLOCK_BYTES = 256 << 10 };
static const size_t max_arena_bytes = (size_t)1 << 30;

struct hl_arena_block {
    struct hl_arena_block *previous;
    max_align_t data[];
};

void *hl_arena_alloc(hl_arena *arena, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > max_arena_bytes || arena->total + bytes > max_arena_bytes)
        hl_throw(arena->escape, HAUL_ERROR_LIMIT, HL_NOWHERE, "the kernel needs more than 1 GiB to compile; make it smaller");
    bytes = (size_t)hl_round_up(hl_max((int64_t)bytes, 1), alignof(max_align_t));
    if (!arena->next || bytes > (size_t)(arena->end - arena->next)) {
        size_t room = (size_t)hl_max((int64_t)bytes, hl_min(hl_max((int64_t)arena->total, FIRST_BLOCK_BYTES), MAX_BLOCK_BYTES));
        struct hl_arena_block *block = hl_malloc(sizeof *block + room);
        if (!block) hl_throw_memory(arena->escape);
        block->previous = arena->blocks;
        arena->blocks = block;
        arena->next = (char *)block->data;
        arena->end = arena->next + room;
        arena->total += room;
    }
    arena->next += bytes;
    return arena->next - bytes;
}

void *hl_arena_copy(hl_arena *arena, const void *items, size_t count, size_t size) {
    void *copy = hl_arena_alloc(arena, count, size);
    return count ? memcpy(copy, items, count * size) : copy;
}

const char *hl_arena_string(hl_arena *arena, const char *string) {
    return string ? hl_arena_copy(arena, string, strlen(string) + 1, 1) : NULL;
}

const char *hl_arena_vformat(hl_arena *arena, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    if (length < 0) hl_throw_memory(arena->escape);
    char *text = hl_arena_alloc(arena, (size_t)length + 1, 1);
    (void)vsnprintf(text, (size_t)length + 1, format, arguments);
    return text;
}

const char *hl_arena_format(hl_arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *text = hl_arena_vformat(arena, format, arguments);
    va_end(arguments);
    return text;
}

void *hl_arena_grow(hl_arena *arena, const void *items, uint32_t count, uint32_t *capacity, size_t size) {
    if (count < *capacity) return (void *)items;
    uint32_t larger = count ? 2 * count : 4;
    void *moved = hl_arena_alloc(arena, larger, size);
    if (count) memcpy(moved, items, count * size);
    *capacity = larger;
    return moved;
}

void hl_arena_release(hl_arena *arena) {
    while (arena->blocks) {
        struct hl_arena_block *block = arena->blocks;
        arena->blocks = block->previous;
        hl_free(block);
    }
    *arena = (hl_arena){.escape = arena->escape};
}
