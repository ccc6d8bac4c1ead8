/* An application that has only libhaul-runtime:  haul-alone FILE DEVICE  runs the saved sample, and prints what it finds. */
#include <haul/haul.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>

enum { LENGTH = 300, MAX_BYTES = 1 << 20 };
static haul_diag *diag;

static void check(haul_status status) {
    if (status == HAUL_OK) return;
    printf("%s\n", haul_diag_text(diag));
    exit(status);
}

static int print_library(struct dl_phdr_info *object, size_t size, void *context) {
    (void)size, (void)context;
    printf("library %s\n", object->dlpi_name);
    return 0;
}

static int count_right(haul_device *device, const haul_program *program) {
    float x[LENGTH], y[LENGTH];
    void *device_x = NULL, *device_y = NULL;
    haul_function *function = NULL;
    haul_launch *launch = NULL;
    for (int i = 0; i < LENGTH; i++) x[i] = (float)i + 1;
    check(haul_function_load(device, program, &function, &diag));
    check(haul_launch_create(function, &launch, &diag));
    check(haul_memory_allocate(device, sizeof x, &device_x, &diag));
    check(haul_memory_allocate(device, sizeof y, &device_y, &diag));
    check(haul_memory_upload(device, device_x, x, sizeof x, NULL, &diag));
    haul_launch_set_view(launch, "x", HAUL_F32, device_x, 1, (int64_t[]){LENGTH}, NULL);
    haul_launch_set_view(launch, "y", HAUL_F32, device_y, 1, (int64_t[]){LENGTH}, NULL);
    haul_launch_set_float(launch, "alpha", 3);
    haul_launch_set_int(launch, "spare", 0);
    check(haul_launch_run(launch, NULL, &diag));
    check(haul_memory_download(device, y, device_y, sizeof y, NULL, &diag));
    int right = 0;
    for (int i = 0; i < LENGTH; i++) right += y[i] == 3 * x[i];
    haul_launch_destroy(launch);
    haul_function_destroy(function);
    return right;
}

int main(int argc, char **argv) {
    static char bytes[MAX_BYTES];
    FILE *file = argc == 3 ? fopen(argv[1], "rb") : NULL;
    if (!file) return EXIT_FAILURE;
    size_t size = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    dl_iterate_phdr(print_library, NULL);

    haul_program *program = NULL;
    haul_device *device = NULL;
    const char *text = NULL;
    check(haul_program_open(bytes, size, &program, &diag));
    check(haul_program_output(program, HAUL_OUTPUT_REPORT, &text, NULL, &diag));
    printf("%s", text);
    if (haul_program_output(program, HAUL_OUTPUT_LLVM, &text, NULL, &diag) != HAUL_OK) printf("%s\n", haul_diag_text(diag));
    haul_diag_destroy(diag);

    check(haul_device_open(argv[2], &device, &diag));
    printf("%d of %d are right\n", count_right(device, program), LENGTH);
    haul_program_destroy(program);
    haul_device_destroy(device);
    return EXIT_SUCCESS;
}
