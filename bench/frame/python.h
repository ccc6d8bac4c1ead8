/* Benchmarks that are Python scripts, over the package of this build. */
#ifndef BENCH_FRAME_PYTHON_H
#define BENCH_FRAME_PYTHON_H

#include "frame/bench.h"

/* Runs a script in $HAUL_BENCH_PYTHON, or else in the Python that the package was built for, and reads `count` numbers from the
 * first line that it prints. False if that Python lacks the package, or the module `needs`. */
bool bench_python(const char *script, const char *needs, const char *argument, double *out_numbers, int count);

#endif
