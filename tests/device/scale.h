/* A small kernel for the tests of the runtime itself: y = factor * x + offset, over the length of y. */
#ifndef TESTS_DEVICE_SCALE_H
#define TESTS_DEVICE_SCALE_H

#include "support/devices.h"

enum { SCALED = 1000 };

/* Loads it on a device, with `factor` 3 and `offset` -2, and no views yet. */
test_run load_scale(haul_device *device);
/* Passes SCALED floats at each device address. */
void pass_scale_views(const test_run *run, void *x, void *y);
/* x[i] = i. */
const float *scale_input(void);
void assert_scaled(const float *y);

#endif
