/* What roles cost in registers and barriers, for the passes that decide on a producer and those that add it. */
#ifndef HL_PASS_TILE_ROLES_H
#define HL_PASS_TILE_ROLES_H

#include "pass/passes.h"

enum { HL_NAMED_BARRIERS = 16, HL_PRODUCER_REGISTERS = 40 };

/* The threads that a producer, and perhaps an issuer, would add to the block. */
uint32_t hl_producer_threads(const hl_unit *unit);
/* The fewest registers that a thread may start with, for the widest asynchronous product; 0 if there is none. */
uint32_t hl_product_registers(const haul_kernel *k);
/* The registers that each of the user's threads can have, once a producer of `added` threads has given up its own. */
uint32_t hl_consumer_registers(const hl_unit *unit, uint32_t added);

typedef struct hl_share {
    hl_op *role;
    int64_t needed; /* by its tiles */
    uint32_t granted;
} hl_share;

/* Places the ops that move registers from the producer, or among the user's roles. Returns what a thread has outside those. */
uint32_t hl_share_registers(hl_unit *unit, hl_share *shares, uint32_t count);
/* HL_NAMED_BARRIERS if none is free. */
uint32_t hl_lowest_free_barrier(const haul_kernel *k);

/* Whether the rings that have been built are filled across the cluster. */
bool hl_multicasts(const haul_kernel *k);
/* The `if` that the producer runs, or NULL. */
hl_op *hl_find_producer(const haul_kernel *k);

#endif
