/* The library's heap, behind one door so that tests can make any allocation fail. */
#ifndef HL_BASE_MEMORY_H
#define HL_BASE_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HL_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define HL_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

/* Zeroed memory, or NULL. */
void *hl_malloc(size_t bytes);
void *hl_realloc(void *pointer, size_t bytes);
void hl_free(void *pointer);

/* Reads a size-prefixed options struct of any version into `ours`: fields that the caller lacks become zero. False if the size is
 * impossible, or if the caller set a field that this version lacks. */
bool hl_read_options(void *ours, size_t our_size, const void *theirs);

static inline int64_t hl_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t hl_max(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t hl_round_up(int64_t value, int64_t unit) { return (value + unit - 1) / unit * unit; }
static inline bool hl_is_power_of_two(int64_t value) { return value > 0 && (value & (value - 1)) == 0; }
/* 64 for zero. */
static inline unsigned hl_trailing_zeros(uint64_t value) { return value ? (unsigned)__builtin_ctzll(value) : 64; }

#endif
