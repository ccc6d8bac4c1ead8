/* All of haul. Define HAUL_NO_LOCATIONS first to leave out the macros that record your source lines. */
#ifndef HAUL_H
#define HAUL_H

#include "haul/async.h"
#include "haul/base.h"
#include "haul/builder.h"
#include "haul/bulk.h"
#include "haul/cache.h"
#include "haul/check.h"
#include "haul/cluster.h"
#include "haul/compile.h"
#include "haul/device.h"
#include "haul/function.h"
#include "haul/jit.h"
#include "haul/kernel.h"
#include "haul/launch.h"
#include "haul/lowlevel.h"
#include "haul/math.h"
#include "haul/matrix.h"
#include "haul/memory.h"
#include "haul/ops.h"
#include "haul/sync.h"
#include "haul/target.h"
#include "haul/tensor_memory.h"
#include "haul/tile.h"
#include "haul/tune.h"
#include "haul/values.h"

#ifndef HAUL_NO_LOCATIONS
#include "haul/locations.h"
#endif

#endif
