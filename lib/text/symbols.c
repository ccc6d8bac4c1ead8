/* An open hash table of names, and the edit distance between two of them. */
#include "text/symbols.h"

#include <string.h>

static hl_symbol **slot_of(const hl_symbols *symbols, const char *text, size_t length) {
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < length; i++) hash = (hash ^ (unsigned char)text[i]) * 0x100000001b3;
    for (hash ^= hash >> 32;; hash++) {
        hl_symbol **slot = &symbols->slots[hash & (symbols->capacity - 1)];
        if (!*slot || (strncmp((*slot)->text, text, length) == 0 && !(*slot)->text[length])) return slot;
    }
}

static void grow(hl_arena *arena, hl_symbols *symbols) {
    uint32_t capacity = symbols->capacity ? 2 * symbols->capacity : 128;
    hl_symbols larger = {HL_NEW(arena, hl_symbol *, capacity), symbols->count, capacity};
    for (uint32_t i = 0; i < symbols->capacity; i++) {
        hl_symbol *symbol = symbols->slots[i];
        if (symbol) *slot_of(&larger, symbol->text, strlen(symbol->text)) = symbol;
    }
    *symbols = larger;
}

hl_symbol *hl_intern(hl_arena *arena, hl_symbols *symbols, const char *text, size_t length) {
    if (2 * symbols->count >= symbols->capacity) grow(arena, symbols);
    hl_symbol **slot = slot_of(symbols, text, length);
    if (!*slot) {
        *slot = HL_NEW(arena, hl_symbol, 1);
        (*slot)->text = memcpy(HL_NEW(arena, char, length + 1), text, length);
        symbols->count++;
    }
    return *slot;
}

enum { LONGEST_COMPARED = 40 };

/* Insertions, deletions, replacements and swaps of neighbours each count one. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length) {
    uint8_t cost[LONGEST_COMPARED + 1][LONGEST_COMPARED + 1];
    for (size_t i = 0; i <= a_length; i++)
        for (size_t j = 0; j <= b_length; j++) {
            int64_t best = (int64_t)(i + j);
            if (i && j) best = hl_min(hl_min(cost[i - 1][j], cost[i][j - 1]) + 1, cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) best = hl_min(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)best;
        }
    return cost[a_length][b_length];
}

void hl_nearest_offer(hl_nearest *nearest, const char *candidate) {
    size_t length = strlen(nearest->word), candidate_length = strlen(candidate);
    if (length > LONGEST_COMPARED || candidate_length > LONGEST_COMPARED) return;
    size_t distance = edit_distance(nearest->word, length, candidate, candidate_length);
    if (distance > (length + 1) / 3 || (nearest->best && distance >= nearest->distance)) return;
    nearest->best = candidate;
    nearest->distance = distance;
}

const char *hl_nearest_advice(hl_arena *arena, const hl_nearest *nearest) {
    return nearest->best ? hl_arena_format(arena, "; did you mean '%s'?", nearest->best) : "";
}
