/* Memory that is released all at once. Running out throws through the arena's escape. */
#ifndef HL_BASE_ARENA_H
#define HL_BASE_ARENA_H

#include "base/diag.h"

typedef struct hl_arena {
    struct hl_arena_block *blocks, *spares;
    char *next, *end;
    size_t total;
    hl_escape *escape;
} hl_arena;

/* Zeroed, and aligned for any type. */
void *hl_arena_alloc(hl_arena *arena, size_t count, size_t size);
void *hl_arena_copy(hl_arena *arena, const void *items, size_t count, size_t size);
/* NULL for NULL. */
const char *hl_arena_string(hl_arena *arena, const char *string);
const char *hl_arena_format(hl_arena *arena, const char *format, ...) HL_PRINTF(2, 3);
const char *hl_arena_vformat(hl_arena *arena, const char *format, va_list arguments) HL_PRINTF(2, 0);
/* Ends all that it holds, but keeps the memory for what comes next: fresh pages cost more than most passes do. */
void hl_arena_reset(hl_arena *arena);
void hl_arena_release(hl_arena *arena);

#define HL_NEW(arena, type, count) ((type *)hl_arena_alloc(arena, count, sizeof(type)))

/* A growing array in an arena. All zeros is empty. */
#define HL_LIST(type)             \
    struct {                      \
        type *items;              \
        uint32_t count, capacity; \
    }
#define HL_PUSH(arena, list, ...)                                                                                              \
    ((list).items = (__typeof__((list).items))hl_arena_grow(arena, (const void *)(list).items, (list).count, &(list).capacity, \
                                                            sizeof(__typeof__(*(list).items))),                                \
     (list).items[(list).count] = (__VA_ARGS__), (void)(list).count++)

/* `items` with room for one more. */
void *hl_arena_grow(hl_arena *arena, const void *items, uint32_t count, uint32_t *capacity, size_t size);

#endif
