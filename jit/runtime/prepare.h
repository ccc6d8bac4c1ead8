/* The checks of a launch as a whole. */
#ifndef HL_RUNTIME_PREPARE_H
#define HL_RUNTIME_PREPARE_H

#include "runtime/launch.h"

/* Checks the arguments against the signature, and completes the launch's maps, steps and dispatch. It allocates nothing unless it
 * fails. */
haul_status hl_launch_check(haul_launch *launch, haul_diag **out_diag);

#endif
