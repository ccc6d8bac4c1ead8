#include "device/harness.h"

#include "target/target.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_DEVICES = 64, NO_ANSWER = 255 };
/* A bit beside those of the engines. */
enum { MATRIX_UNITS = 128, BLACKWELL = HAUL_ENGINE_REGISTERS /* which says nothing, since every chip has it */ };

bool any_device(const device_traits *traits) { return traits != NULL; }
bool any_gpu(const device_traits *traits) { return traits->backend != HAUL_BACKEND_CPU; }
bool gpus_and_one_cpu(const device_traits *traits) { return any_gpu(traits) || traits->is_first_cpu; }
bool cuda_gpus(const device_traits *traits) { return traits->backend == HAUL_BACKEND_CUDA; }
bool with_cp_async(const device_traits *traits) { return traits->engines & HAUL_ENGINE_CP_ASYNC; }
bool with_bulk(const device_traits *traits) { return traits->engines & HAUL_ENGINE_BULK; }
const haul_target *target_of_device(int device) {
    haul_device *opened = open_device(test_device_id(device));
    const haul_target *target = target_run_by(opened, 0);
    haul_device_destroy(opened);
    return target;
}

bool with_matrix_units(const device_traits *traits) { return traits->engines & MATRIX_UNITS; }
bool with_blackwell(const device_traits *traits) { return traits->engines & BLACKWELL; }
bool cuda_gpus_with_bulk(const device_traits *traits) { return cuda_gpus(traits) && with_bulk(traits); }

static bool is_blackwell(const haul_target *target) {
    return target->vendor == HAUL_VENDOR_NVIDIA && target->matrix_units & HAUL_MATRIX_SCALES;
}

static int engines_of(const char *id) {
    haul_device *device = NULL;
    const haul_target *target = NULL;
    bool found = haul_device_open(id, &device, NULL) == HAUL_OK &&
                 haul_target_find(haul_device_get_info(device)->target, &target, NULL) == HAUL_OK;
    haul_device_destroy(device);
    return found ? (int)(target->engines & ~BLACKWELL) | (target->matrix_units ? MATRIX_UNITS : 0) |
                       (is_blackwell(target) ? BLACKWELL : 0)
                 : NO_ANSWER;
}

/* A child process opens the GPU, so that this one can still fork. One that does not answer gets every test, and fails them. */
static int engines_of_gpu(const char *id) {
    int status = 0;
    pid_t child = fork();
    if (child == 0) _exit(engines_of(id));
    return child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : NO_ANSWER;
}

static const device_traits *traits_of(int index) {
    static device_traits known[MAX_DEVICES];
    device_traits *traits = &known[index];
    if (traits->backend) return traits;
    const char *id = test_device_id(index);
    traits->backend = strncmp(id, "cpu", 3) == 0 ? HAUL_BACKEND_CPU : id[0] == 'c' ? HAUL_BACKEND_CUDA : HAUL_BACKEND_HIP;
    traits->engines = traits->backend == HAUL_BACKEND_CPU ? engines_of(id) : engines_of_gpu(id);
    traits->is_first_cpu = traits->backend == HAUL_BACKEND_CPU && (index == 0 || any_gpu(traits_of(index - 1)));
    return traits;
}

int add_on_devices(TCase *tests, const TTest *test, device_filter *accepts) {
    int added = 0;
    for (int i = 0; i < test_device_count(); i++) {
        if (!accepts(traits_of(i))) continue;
        tcase_add_loop_test(tests, test, i, i + 1);
        added++;
    }
    return added;
}

test_run start_run(int device, haul_builder *b, const haul_compile_options *options) {
    haul_device *opened = open_device(test_device_id(device));
    haul_kernel *kernel = finish_kernel(b);
    test_run run = run_load(opened, compile_for(kernel, haul_device_get_info(opened)->target, options));
    haul_kernel_destroy(kernel);
    return run;
}

void end_run(test_run *run) {
    haul_device *device = run->device;
    run_destroy(run);
    haul_device_destroy(device);
}

bool choose_landing(const test_run *run, int landing) {
    haul_check_options options = {.size = sizeof options, .flags = landing ? HAUL_CHECK_EARLY_COPIES : 0, .seed = landing};
    haul_launch_set_checks(run->launch, &options);
    return landing < (haul_device_get_info(run->device)->backend == HAUL_BACKEND_CPU ? 2 : 1);
}

void *random_bytes(size_t bytes, uint64_t seed) {
    static struct block {
        struct block *previous;
        max_align_t data[];
    } *newest;
    struct block *block = malloc(sizeof *block + bytes);
    ck_assert_ptr_nonnull(block);
    block->previous = newest;
    newest = block;
    uint8_t *data = (uint8_t *)block->data;
    for (size_t i = 0; i < bytes; i++) data[i] = (uint8_t)(1 + next_random(&seed) % 0x7b);
    return data;
}

void assert_same_elements(const test_run *run, const char *what, const void *got, const void *expected, size_t count,
                          size_t size) {
    for (size_t i = 0; i < count; i++) {
        unsigned long long got_bits = 0, expected_bits = 0;
        memcpy(&got_bits, (const char *)got + i * size, size);
        memcpy(&expected_bits, (const char *)expected + i * size, size);
        if (got_bits != expected_bits)
            ck_abort_msg("%s on %s: element %zu of %s is %#llx, not %#llx", haul_program_get_info(run->program)->name,
                         haul_device_get_info(run->device)->id, i, what, got_bits, expected_bits);
    }
}
