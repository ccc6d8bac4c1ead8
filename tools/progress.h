/* A line on a terminal's standard error that says how far a long run on the CPU device has come. */
#ifndef TOOLS_PROGRESS_H
#define TOOLS_PROGRESS_H

#include "haul/haul.h"

/* As haul_launch_run on the default stream. The line is gone again when it returns. */
haul_status run_with_progress(haul_launch *launch, const char *kernel, haul_diag **out_diag);

#endif
