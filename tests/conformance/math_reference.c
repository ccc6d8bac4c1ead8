#include "conformance/math_reference.h"

#include <math.h>

static double reciprocal_root(double x) { return 1 / sqrt(x); }

const math_function math_function_table[MATH_FUNCTIONS] = {
    {"rsqrt", haul_rsqrt, reciprocal_root, 2.5, 0.51},
    {"exp", haul_exp, exp, 3.2, 1.2},
    {"exp2", haul_exp2, exp2, 2.6, 0.76},
    {"log", haul_log, log, 1, 1},
    {"log2", haul_log2, log2, 1, 1},
    {"tanh", haul_tanh, tanh, 3, 1.5},
    {"sin", haul_sin, sin, 1.6, 1.6},
    {"cos", haul_cos, cos, 1.6, 1.6},
};
