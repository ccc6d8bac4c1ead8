#include "base/arena.h"

#include "base/sanitizer.h"

#include <stdalign.h>
#include <stdio.h>
#include <string.h>

enum { FIRST_BLOCK_BYTES = 16 << 10, MAX_BLOCK_BYTES = 256 << 10 };
static const size_t max_arena_bytes = (size_t)1 << 30;

struct hl_arena_block {
    struct hl_arena_block *previous;
    size_t room, used;
    max_align_t data[];
};

static void close_block(const hl_arena *arena) {
    if (arena->blocks && arena->next) arena->blocks->used = (size_t)(arena->next - (char *)arena->blocks->data);
}

/* The first spare block that is large enough, zeroed again; or NULL. */
static struct hl_arena_block *take_spare(hl_arena *arena, size_t bytes) {
    for (struct hl_arena_block **link = &arena->spares, *block; (block = *link); link = &block->previous) {
        if (block->room < bytes) continue;
        *link = block->previous;
        HL_ALLOW(block->data, block->used);
        memset(block->data, 0, block->used);
        return block;
    }
    return NULL;
}

static void add_block(hl_arena *arena, size_t bytes) {
    struct hl_arena_block *block = take_spare(arena, bytes);
    if (!block) {
        /* Side tables grow a little from pass to pass, and room that is never touched costs nothing. */
        size_t room =
            (size_t)hl_max(2 * (int64_t)bytes, hl_min(hl_max((int64_t)arena->total, FIRST_BLOCK_BYTES), MAX_BLOCK_BYTES));
        if (!(block = hl_malloc(sizeof *block + room))) hl_throw_memory(arena->escape);
        block->room = room;
    }
    HL_FORBID(block->data, block->room);
    close_block(arena);
    block->previous = arena->blocks;
    arena->blocks = block;
    arena->next = (char *)block->data;
    arena->end = arena->next + block->room;
}

void *hl_arena_alloc(hl_arena *arena, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > max_arena_bytes || arena->total + bytes > max_arena_bytes)
        hl_throw(arena->escape, HAUL_ERROR_LIMIT, HL_NOWHERE, "the kernel needs more than 1 GiB to compile; make it smaller");
    bytes = (size_t)hl_round_up(hl_max((int64_t)bytes + HL_RED_ZONE_BYTES, 1), alignof(max_align_t));
    if (!arena->next || bytes > (size_t)(arena->end - arena->next)) add_block(arena, bytes);
    HL_ALLOW(arena->next, count * size);
    arena->total += bytes;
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
    char usual[256];
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(usual, sizeof usual, format, again);
    va_end(again);
    if (length < 0) hl_throw_memory(arena->escape);
    if ((size_t)length < sizeof usual) return hl_arena_copy(arena, usual, (size_t)length + 1, 1);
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

void hl_arena_reset(hl_arena *arena) {
    close_block(arena);
    for (struct hl_arena_block *block; (block = arena->blocks); arena->spares = block) {
        HL_FORBID(block->data, block->used);
        arena->blocks = block->previous;

        block->previous = arena->spares;
    }
    *arena = (hl_arena){.spares = arena->spares, .escape = arena->escape};
}

void hl_arena_release(hl_arena *arena) {
    hl_arena_reset(arena);
    for (struct hl_arena_block *block; (block = arena->spares); hl_free(block)) arena->spares = block->previous;
}
