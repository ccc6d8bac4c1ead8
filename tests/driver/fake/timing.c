/* What makes the fake a CUDA driver to tune on. It still runs nothing, but it keeps what is uploaded, and makes up a kernel's
 * time and needs from its PTX. A tuner's worker loads it too, so it takes its settings from the environment:
 *
 *   FAKE_GENERATION   the cards' chip, as in sm_N
 *   FAKE_TWO_MODELS   gives the cards different names
 *   FAKE_BROKEN_CARD  this card takes no upload
 *   FAKE_OLD_CARD     this card's driver is too old for any kernel
 *   FAKE_WRONG_CARD   this card spoils every download
 *   FAKE_DYING_CARD   a download from this card ends the process
 *   FAKE_SLOW_CARD    a download takes 990 ms on this card, and 200 ms on the other
 *   FAKE_HUNG_CARD    a download from this card never ends
 *   FAKE_GLITCH       the download that finds this file removes it, and is spoiled */
#include "timing.h"

#include "functions.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_ARRAYS = 64, OUT_OF_MEMORY = 2, WAIT_US = 100, SLOW_US = 990000, BRISK_US = 200000 };

static struct array {
    hl_gpu_address address;
    char *bytes;
} arrays[MOST_ARRAYS];
static int threads, registers;

static int setting(const char *name, int usual) {
    const char *text = getenv(name);
    return text ? (int)strtol(text, NULL, 10) : usual;
}

__attribute__((constructor)) static void read_settings(void) {
    fake.generations[0] = fake.generations[1] = setting("FAKE_GENERATION", 90);
    fake.is_one_model = !setting("FAKE_TWO_MODELS", 0);
}

static int card(void) { return fake.stack[fake.depth - 1]; }

static struct array *array_at(hl_gpu_address address) {
    struct array *array = arrays;
    while (array < arrays + MOST_ARRAYS - 1 && array->bytes && array->address != address) array++;
    return array;
}

unsigned cuMemcpyHtoDAsync_v2(hl_gpu_address to, hl_gpu_source from, size_t bytes, hl_gpu_stream stream) {
    char *copy = card() == setting("FAKE_BROKEN_CARD", -1) ? NULL : malloc(bytes);
    if (!copy) return OUT_OF_MEMORY;
    struct array *array = array_at(to);
    free(array->bytes);
    *array = (struct array){to, memcpy(copy, from, bytes)};
    return HL_GPU_SUCCESS;
}

unsigned cuMemcpyDtoHAsync_v2(void *to, hl_gpu_address from, size_t bytes, hl_gpu_stream stream) {
    const struct array *array = array_at(from);
    if (array->bytes) memcpy(to, array->bytes, bytes);
    else memset(to, 0, bytes);
    const char *glitch = getenv("FAKE_GLITCH");
    if (card() == setting("FAKE_WRONG_CARD", -1) || (glitch && unlink(glitch) == 0)) memset(to, 'x', bytes);
    if (card() == setting("FAKE_DYING_CARD", -1)) _exit(1);
    if (getenv("FAKE_SLOW_CARD")) usleep(card() == setting("FAKE_SLOW_CARD", -1) ? SLOW_US : BRISK_US);
    while (card() == setting("FAKE_HUNG_CARD", -1)) pause();
    return HL_GPU_SUCCESS;
}

static int directive(const char *name) {
    const char *at = strstr(fake.image, name);
    return at ? (int)strtol(at + strlen(name), NULL, 10) : 0;
}

unsigned cuFuncGetAttribute(int *out_value, unsigned attribute, hl_gpu_function function) {
    if (card() == setting("FAKE_OLD_CARD", -1)) return HL_CUDA_UNSUPPORTED_PTX_VERSION;
    threads = directive(".reqntid");
    registers = directive(".maxnreg");
    *out_value = attribute == HL_GPU_FUNCTION_LOCAL_BYTES ? fake_local_bytes(registers) : registers;
    return HL_GPU_SUCCESS;
}

unsigned cuOccupancyMaxActiveBlocksPerMultiprocessor(int *out_blocks, hl_gpu_function function, int size, size_t shared_bytes) {
    *out_blocks = size < FAKE_TOO_MANY_THREADS;
    return HL_GPU_SUCCESS;
}

/* It waits a little, so that one card cannot keep up with a search alone. */
unsigned cuEventElapsedTime(float *out_ms, hl_gpu_event start, hl_gpu_event end) {
    usleep(WAIT_US);
    *out_ms = fake_ms(threads, registers, card());
    return HL_GPU_SUCCESS;
}
