/* What the tests of saved programs and of the cache share. */
#ifndef TESTS_CACHE_SAMPLES_H
#define TESTS_CACHE_SAMPLES_H

#include "command/shell.h"
#include "support/devices.h"

/* Between them they have something in every part of a signature. The first is y = alpha x, with facts, a requirement, a grid and
 * dynamic shared memory. The second is y = x through tensor maps, in a cluster. */
extern const char sample_text[], boxes_text[];

/* `define` may be NULL. */
haul_kernel *kernel_of(const char *text, const char *define);
haul_program *program_of(const char *text, const char *target);
/* The program that another's saved bytes give. */
haul_program *reopened(const haul_program *program);
void assert_same_output(const haul_program *one, const haul_program *other, haul_output output);
/* Each runs a program of its text, checks the result, and destroys the program. */
void assert_sample_runs(haul_device *device, haul_program *program);
void assert_boxes_run(haul_device *device, haul_program *program);

/* A cache whose folder is "cache". */
haul_cache *open_cache(uint32_t flags, uint64_t disk_bytes, uint64_t memory_bytes);
/* The sample with this many stages, which it checks that the program has. */
haul_program *cached_sample(haul_cache *cache, const char *target, int stages);
/* Which counter that raises. */
haul_cache_counter compile_through(haul_cache *cache, int stages);

#endif
