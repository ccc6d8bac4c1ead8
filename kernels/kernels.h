/* The reference kernels, each beside the host code that says what it must compute. The command, the benchmarks and the tests
 * reach them through this registry, so a new kernel is its source and its row, declared here and listed in registry.c. */
#ifndef KERNELS_KERNELS_H
#define KERNELS_KERNELS_H

#include "haul/haul.h"

#include <stdbool.h>

enum { REF_MAX_SETTINGS = 24, REF_MAX_DERIVED = 4, REF_MAX_ARGUMENTS = 12, REF_MAX_LAUNCHES = 3, REF_MESSAGE_SIZE = 512 };
/* A setting's value that leaves the choice to the kernel's `suit`. */
enum { REF_BEST = -1 };

typedef struct ref_kernel ref_kernel;

/* A kernel, with a value for everything that `-D` can set. */
typedef struct ref_problem {
    const ref_kernel *kernel;
    haul_type dtype;                  /* of each argument that has no type of its own */
    int64_t values[REF_MAX_SETTINGS]; /* in the order of the kernel's settings */
} ref_problem;

/* An integer that `-D name=value` sets: a size of the problem, or a choice of how to build the kernel. */
typedef struct ref_setting {
    const char *name;
    int64_t usual; /* the default */
    int64_t small; /* for the least problem that has several blocks, wraps its ring and ends ragged */
    int64_t least, most;
    const char *meaning;
} ref_setting;

/* An extent that follows from the settings, such as a padded length. An argument names the i-th as REF_DERIVED + i. */
typedef struct ref_derived {
    const char *name;
    int64_t (*compute)(const ref_problem *problem);
} ref_derived;

enum { REF_DERIVED = REF_MAX_SETTINGS };

/* A row-major array with no gaps. */
typedef struct ref_argument {
    const char *name;
    haul_access access; /* HAUL_READ, or HAUL_WRITE if some launch writes it */
    uint32_t rank;
    uint32_t extents[HAUL_MAX_RANK]; /* the setting or derived extent that gives each */
    haul_type type;                  /* HAUL_VOID for the problem's dtype */
    bool is_scratch;                 /* it only carries data from one launch to a later one */
    double tolerance;                /* if it is not 0, in place of the kernel's */
    uint32_t turned_by;              /* if it is not 0, the setting that exchanges its two extents */
    uint32_t paired_by;              /* likewise, the one that puts two numbers in each element, and so halves its rows */
} ref_argument;

#define REF_BIT(index) (1U << (index))

/* A launch, which is written as text unless it is a `build`'s. Each `const` takes the setting of its name, if there is one, and
 * `const type_of_NAME` takes that argument's type. */
typedef struct ref_launch {
    const char *file, *text; /* from REF_TEXT */
    uint32_t reads, writes;  /* the arguments that are its parameters, as REF_BITs; one that it updates is in both */
    /* A last launch may run only for some problems. The main one then writes what this reads, and otherwise what this writes. */
    bool (*is_needed)(const ref_problem *problem);
} ref_launch;

/* Embeds kernels/NAME.haul, for REF_TEXT(NAME) in a ref_launch. */
#define REF_EMBED(name)                                                                                                      \
    __asm__(".pushsection .rodata\n.globl " #name "_text\n.hidden " #name "_text\n" #name "_text: .incbin \"" REF_SOURCE_DIR \
            "/" #name ".haul\"\n.byte 0\n.popsection");                                                                      \
    extern const char name##_text[] __attribute__((visibility("hidden")))
#define REF_TEXT(name) "kernels/" #name ".haul", name##_text

#define REF_DTYPE(type) (1U << (type))
#define REF_ANY_DTYPE (REF_DTYPE(HAUL_F4E2M1X2 + 1) - REF_DTYPE(HAUL_BOOL))
#define REF_HALF_DTYPES (REF_DTYPE(HAUL_F16) | REF_DTYPE(HAUL_BF16))

struct ref_kernel {
    const char *name, *summary;
    ref_setting settings[REF_MAX_SETTINGS + 1]; /* up to one with no name; every kernel has "stages" */
    uint32_t meanings; /* as REF_BITs, the settings besides the extents that change the result, and so are not tuned */
    ref_derived derived[REF_MAX_DERIVED];
    ref_argument arguments[REF_MAX_ARGUMENTS + 1]; /* likewise, in the order of each launch's parameters */
    haul_type dtype;                               /* the default */
    uint32_t dtypes;                               /* those it takes, as REF_DTYPE bits */
    haul_engine engines;                           /* those a chip needs to run it */
    haul_matrix_units matrix_units;                /* likewise */
    /* Gives each argument's type in place of its row, for a kernel whose results' types follow from the dtype. It may be NULL. */
    haul_type (*type_of)(const ref_problem *problem, uint32_t argument);
    /* Replaces the settings that are REF_BEST, by ref_prefer. It may be NULL. */
    void (*suit)(ref_problem *problem, const haul_target *target);
    /* The first launch of a kernel in C: this adds the parameters, the grid and the body to a new builder. */
    void (*build)(haul_builder *b, const ref_problem *problem, const haul_target *target);
    /* The launches, in order; a kernel in C with just one lists none. The main one does most of the work, and is the one that is
     * tuned. */
    ref_launch launches[REF_MAX_LAUNCHES];
    uint32_t main;
    /* Gives random inputs the structure that they need, such as a table's. It may be NULL. */
    void (*arrange)(const ref_problem *problem, void *const *arrays, uint64_t seed);
    /* Computes the written arrays from the others, on the host, whatever those hold. That includes the scratch arrays, so that
     * the main launch can be run and judged alone. */
    void (*reference)(const ref_problem *problem, void *const *arrays);
    /* The error allowed, as a part of max(1, |expected|). NULL asks for the same bits. */
    double (*tolerance)(const ref_problem *problem);
};

extern const ref_kernel ref_stream, ref_bulk_stream, ref_transpose, ref_rmsnorm, ref_softmax, ref_stencil, ref_gemm,
    ref_scaled_gemm, ref_mx_gemm, ref_w4_gemm, ref_grouped_gemm, ref_attention, ref_attention_backward, ref_decode, ref_conv2d;

/* registry.c */

uint32_t ref_kernel_count(void);
/* NULL past the last one, and for a name that none has. */
const ref_kernel *ref_kernel_at(uint32_t index);
const ref_kernel *ref_kernel_find(const char *name);
bool ref_kernel_suits(const ref_kernel *kernel, const haul_target *target);
uint32_t ref_argument_count(const ref_kernel *kernel);
uint32_t ref_launch_count(const ref_problem *problem);
/* What a launch does with an argument, or 0. */
haul_access ref_access(const ref_problem *problem, uint32_t launch, uint32_t argument);
/* A launch in text keeps its parameter for an output that it leaves alone in this problem. */
bool ref_is_parameter(const ref_problem *problem, uint32_t launch, uint32_t argument);
const char *ref_extent_name(const ref_kernel *kernel, uint32_t extent);

ref_problem ref_problem_usual(const ref_kernel *kernel);
ref_problem ref_problem_small(const ref_kernel *kernel);
/* In another dtype. A product's tiles take no more bytes than they do in halves. */
ref_problem ref_problem_small_of(const ref_kernel *kernel, haul_type dtype);
/* Where a setting's value is kept, or NULL if the kernel has no such setting. */
int64_t *ref_value(ref_problem *problem, const char *name);
/* Applies "name=value". On failure it says why in `out_message`, which holds REF_MESSAGE_SIZE bytes. */
bool ref_define(ref_problem *problem, const char *definition, char *out_message);
/* Sets a setting, unless it has another value than REF_BEST. */
void ref_prefer(ref_problem *problem, uint32_t setting, int64_t value);
/* The problem with the choices that suit a chip. */
ref_problem ref_problem_for(const ref_problem *problem, const haul_target *target);

haul_type ref_type(const ref_problem *problem, uint32_t argument);
/* The error allowed in an argument, as for the kernel's `tolerance`; 0 asks for the same bits. */
double ref_tolerance(const ref_problem *problem, uint32_t argument);
/* An argument's shape from the sizes. Returns its number of elements, or -1 if no memory could hold that many. */
int64_t ref_shape(const ref_problem *problem, uint32_t argument, int64_t *out_shape);
/* The sizes and dtype from an argument's array, with a message as above. Check several arrays against each other by comparing
 * each with ref_shape afterwards. */
bool ref_adopt(ref_problem *problem, uint32_t argument, haul_type dtype, uint32_t rank, const int64_t *shape, char *out_message);

/* words.c. Each reads all `length` characters, and is false if they are something else. */

/* A whole number from `least` to `most`, such as 64, 0x40, 1_000 or 1e6. One above INT64_MAX gives its bits. */
bool ref_read_whole(const char *text, size_t length, long double least, long double most, int64_t *out_bits);
/* Any number that a double can hold, such as .5, 2.5f or inf. */
bool ref_read_real(const char *text, size_t length, double *out_value);
/* true or false in any case, as 1 or 0. */
bool ref_read_truth(const char *text, size_t length, int64_t *out_value);

/* Whether the chip has wgmma or tcgen05, which suit much the same tiles. */
static inline bool ref_multiplies_in_groups(const haul_target *target) {
    return target->matrix_units & (HAUL_MATRIX_WARPGROUP | HAUL_MATRIX_TENSOR_MEMORY);
}

/* data.c */

/* One element of a host array, of any scalar type. */
double ref_get(haul_type type, const void *array, int64_t index);
/* The same in reverse. A float is rounded to nearest even, and a whole number wraps. */
void ref_put(haul_type type, void *array, int64_t index, double value);
/* Fills an array from `seed`: floats between -1 and 1, and any other type over its whole range. */
void ref_randomize(haul_type type, void *array, int64_t count, uint64_t seed);

/* Fills the arguments that are only read, as the kernel needs them. `arrays` has REF_MAX_ARGUMENTS, of which the spare are NULL.
 */
void ref_invent(const ref_problem *problem, void *const *arrays, uint64_t seed);
/* A hash, for `arrange`. */
uint64_t ref_scramble(uint64_t bits);

/* A problem's arrays on the host. */
typedef struct ref_data {
    ref_problem problem;
    /* Random inputs. In each output every bit is the opposite of the expected one, or it is NaN, so no element is right by
     * chance. They are aligned to 256 bytes, and serve the CPU device as they are. */
    void *arrays[REF_MAX_ARGUMENTS];
    void *expected[REF_MAX_ARGUMENTS]; /* NULL for an input */
    size_t bytes[REF_MAX_ARGUMENTS];
} ref_data;

/* False if memory ran out. Either way, release it. */
bool ref_data_create(ref_data *data, const ref_problem *problem, uint64_t seed);
/* Spoils the outputs again, for another run. */
void ref_data_reset(ref_data *data);
/* The same for a run of the main launch alone. A scratch array that it updates becomes zeros, and what it does not write becomes
 * what is expected. */
void ref_data_reset_for_main(ref_data *data);
/* Whether the outputs are right; if not, a message as above gives the first wrong element and their number. */
bool ref_data_check(const ref_data *data, char *out_message);
void ref_data_release(ref_data *data);

/* The reference of every kernel that computes y = x. */
void ref_copy(const ref_problem *problem, void *const *arrays);

/* run.c */

haul_status ref_build_launch(const ref_problem *problem, uint32_t index, const haul_target *target, haul_kernel **out_kernel,
                             haul_diag **out_diag);
/* Sets every view of a launch, from each argument's device address. */
void ref_bind_launch(const ref_problem *problem, uint32_t index, haul_launch *launch, void *const *addresses);
/* Builds, compiles and loads a launch for a device. After a failure too, destroy what it stored. */
haul_status ref_load_launch(const ref_problem *problem, uint32_t index, haul_device *device, haul_function **out_function,
                            haul_launch **out_launch, haul_diag **out_diag);

/* These are of the main launch. */

haul_status ref_build(const ref_problem *problem, const haul_target *target, haul_kernel **out_kernel, haul_diag **out_diag);
/* Builds and compiles. */
haul_status ref_compile(const ref_problem *problem, const char *target, const haul_compile_options *options,
                        haul_program **out_program, haul_diag **out_diag);
void ref_bind(const ref_problem *problem, haul_launch *launch, void *const *addresses);
/* Copies the arrays to the device, runs the problem's launches on them with `launch` as the main one, and brings the outputs
 * back. */
haul_status ref_run(ref_data *data, haul_device *device, haul_launch *launch, haul_diag **out_diag);

#endif
