/* How long the seeded fuzzers run. HAUL_FUZZ_ROUNDS and HAUL_FUZZ_SEED in the environment ask for a longer or another run. */
#ifndef TESTS_SUPPORT_FUZZ_H
#define TESTS_SUPPORT_FUZZ_H

#include "support/suite.h"

#include <stdlib.h>

static inline uint64_t fuzz_setting(const char *name, uint64_t usual) {
    const char *value = getenv(name);
    return value ? strtoull(value, NULL, 10) : usual;
}

static inline uint64_t fuzz_rounds(uint64_t usual) { return fuzz_setting("HAUL_FUZZ_ROUNDS", usual); }
/* Round n begins from this plus n, so one round can be run again alone. */
static inline uint64_t fuzz_seed(void) { return fuzz_setting("HAUL_FUZZ_SEED", 0); }

static inline uint32_t random_below(uint64_t *state, size_t limit) { return limit ? (uint32_t)(next_random(state) % limit) : 0; }
#define RANDOM_OF(state, array) ((array)[random_below(state, sizeof(array) / sizeof((array)[0]))])

#endif
