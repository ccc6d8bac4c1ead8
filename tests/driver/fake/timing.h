/* What the fake driver for tuning says of a kernel, by its block and its max_registers. */
#ifndef TESTS_DRIVER_FAKE_TIMING_H
#define TESTS_DRIVER_FAKE_TIMING_H

#include <stdlib.h>

enum { FAKE_BEST_THREADS = 320, FAKE_BEST_REGISTERS = 48, FAKE_TOO_MANY_THREADS = 1024 };

/* At 32 registers it spills a little, and at 24 much. */
static inline int fake_local_bytes(int registers) { return registers && registers < 40 ? 8 * (40 - registers) : 0; }

/* No two times tie. The second card takes twice as long, but for one block, which it flatters enough to seem the best. */
static inline float fake_ms(int threads, int registers, int card) {
    float ms = 1 + (float)abs(threads - FAKE_BEST_THREADS) / (threads > FAKE_BEST_THREADS ? 997.0F : 1024.0F) +
               (float)abs(registers - FAKE_BEST_REGISTERS) / (registers > FAKE_BEST_REGISTERS ? 67.0F : 61.0F);
    return !card ? ms : threads == FAKE_BEST_THREADS + 32 ? 1.875F * ms : 2 * ms;
}

#endif
