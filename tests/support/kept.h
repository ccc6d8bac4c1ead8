/* Objects that live until their test ends, unless it destroys them sooner. The helpers keep all that they make. The library knows
 * nothing of this, so whatever its own destroy functions leave behind is still a leak. */
#ifndef TESTS_SUPPORT_KEPT_H
#define TESTS_SUPPORT_KEPT_H

#include "haul/haul.h"

#define KEPT_KINDS(X) X(kernel) X(program) X(cache) X(device) X(function) X(launch) X(tuner) X(diag)
#define KEPT_ENUMERATOR(kind) KEPT_##kind,
#define KEPT_CHOICE(kind) haul_##kind * : KEPT_##kind,
typedef enum kept_kind { KEPT_KINDS(KEPT_ENUMERATOR) KEPT_block } kept_kind;

/* Returns one of haul's objects, or a block from malloc. A block must not be freed sooner. */
#define KEEP(object) keep_object(object, _Generic((object), KEPT_KINDS(KEPT_CHOICE) char *: KEPT_block, void *: KEPT_block))
void *keep_object(void *object, kept_kind kind);
/* Returns the object, which is the caller's again. */
void *take_back(void *object);
/* The latest first. */
void destroy_kept(void);

#define haul_kernel_destroy(object) haul_kernel_destroy(take_back(object))
#define haul_program_destroy(object) haul_program_destroy(take_back(object))
#define haul_cache_destroy(object) haul_cache_destroy(take_back(object))
#define haul_device_destroy(object) haul_device_destroy(take_back(object))
#define haul_function_destroy(object) haul_function_destroy(take_back(object))
#define haul_launch_destroy(object) haul_launch_destroy(take_back(object))
#define haul_tuner_destroy(object) haul_tuner_destroy(take_back(object))

#endif
