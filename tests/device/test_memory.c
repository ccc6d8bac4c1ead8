/* Memory, streams and events, on each kind of device. */
#include "device/harness.h"
#include "device/scale.h"

#include <pthread.h>
#include <string.h>

enum { BYTES = SCALED * sizeof(float) };

static char *allocate(haul_device *device, size_t bytes) {
    void *pointer = NULL;
    ASSERT_OK(haul_memory_allocate(device, bytes, &pointer, &diag));
    ck_assert_uint_eq((uintptr_t)pointer % 256, 0);
    return pointer;
}

START_TEST(bytes_are_uploaded_filled_copied_and_downloaded) {
    haul_device *device = open_device(test_device_id(_i));
    char *first = allocate(device, BYTES), *second = allocate(device, BYTES), *expected = random_bytes(BYTES, 1), got[BYTES];
    ASSERT_OK(haul_memory_upload(device, first, expected, BYTES, NULL, &diag));
    ASSERT_OK(haul_memory_fill(device, first + 3, 0xfe, 101, NULL, &diag));
    ASSERT_OK(haul_memory_copy(device, second, first, BYTES, NULL, &diag));
    ASSERT_OK(haul_memory_download(device, got, second, BYTES, NULL, &diag));
    memset(expected + 3, 0xfe, 101);
    ck_assert_mem_eq(got, expected, BYTES);

    ck_assert_ptr_null(allocate(device, 0));
    ASSERT_OK(haul_memory_upload(device, NULL, NULL, 0, NULL, &diag));
    ASSERT_OK(haul_memory_free(device, NULL, &diag));
    ASSERT_OK(haul_memory_free(device, first, &diag));
    ASSERT_OK(haul_memory_free(device, second, &diag));
    haul_device_destroy(device);
}
END_TEST

START_TEST(running_out_of_memory_leaves_the_device_usable) {
    haul_device *device = open_device(test_device_id(_i));
    void *pointer = &pointer;
    ASSERT_FAILS(haul_memory_allocate(device, (size_t)1 << 60, &pointer, &diag), HAUL_ERROR_MEMORY, "1152921504606846976 bytes");
    ck_assert_ptr_null(pointer);
    ASSERT_OK(haul_memory_free(device, allocate(device, 1), &diag));
    haul_device_destroy(device);
}
END_TEST

START_TEST(one_stream_waits_for_anothers_event) {
    test_run run = load_scale(open_device(test_device_id(_i)));
    haul_stream *producer = NULL, *consumer = NULL;
    haul_event *start = NULL, *done = NULL;
    ASSERT_OK(haul_stream_create(run.device, &producer, &diag));
    ASSERT_OK(haul_stream_create(run.device, &consumer, &diag));
    ASSERT_OK(haul_event_create(run.device, &start, &diag));
    ASSERT_OK(haul_event_create(run.device, &done, &diag));
    char *x = allocate(run.device, BYTES), *y = allocate(run.device, BYTES);
    float got[SCALED];
    double ms = -1;
    /* The function keeps what it needs. */
    haul_program_destroy(run.program);
    run.program = NULL;

    pass_scale_views(&run, x, y);
    ASSERT_OK(haul_memory_upload(run.device, x, scale_input(), BYTES, producer, &diag));
    ASSERT_OK(haul_event_record(start, producer, &diag));
    ASSERT_OK(haul_launch_run(run.launch, producer, &diag));
    ASSERT_OK(haul_event_record(done, producer, &diag));
    ASSERT_OK(haul_stream_wait(consumer, done, &diag));
    ASSERT_OK(haul_memory_download(run.device, got, y, BYTES, consumer, &diag));
    assert_scaled(got);
    ASSERT_OK(haul_event_elapsed_ms(start, done, &ms, &diag));
    ck_assert_double_ge(ms, 0);
    ASSERT_OK(haul_stream_synchronize(producer, &diag));

    haul_event_destroy(start);
    haul_event_destroy(done);
    haul_stream_destroy(producer);
    haul_stream_destroy(consumer);
    ASSERT_OK(haul_memory_free(run.device, x, &diag));
    ASSERT_OK(haul_memory_free(run.device, y, &diag));
    end_run(&run);
}
END_TEST

/* Each thread has a launch and memory of its own, and has never had a current context. */
static void *scale_on_a_thread(void *shared) {
    test_run run = *(const test_run *)shared;
    float x[SCALED], y[SCALED];
    for (int i = 0; i < SCALED; i++) x[i] = (float)i;
    ASSERT_OK(haul_launch_create(run.function, &run.launch, &diag));
    haul_launch_set_float(run.launch, "factor", 3);
    haul_launch_set_int(run.launch, "offset", -2);
    void *device_x = run_mirror(&run, x, BYTES), *device_y = run_mirror(&run, y, BYTES);
    pass_scale_views(&run, device_x, device_y);
    for (int again = 0; again < 4; again++) {
        memset(y, 0, sizeof y);
        run_launch(&run);
        assert_scaled(y);
    }
    run.function = NULL;
    run.program = NULL;
    run_destroy(&run);
    return NULL;
}

START_TEST(threads_share_a_function) {
    test_run run = load_scale(open_device(test_device_id(_i)));
    pthread_t threads[4];
    for (int i = 0; i < COUNT_OF(threads); i++) ck_assert_int_eq(pthread_create(&threads[i], NULL, scale_on_a_thread, &run), 0);
    for (int i = 0; i < COUNT_OF(threads); i++) pthread_join(threads[i], NULL);
    end_run(&run);
}
END_TEST

void add_tests(TCase *tests) {
    add_on_devices(tests, bytes_are_uploaded_filled_copied_and_downloaded, gpus_and_one_cpu);
    add_on_devices(tests, running_out_of_memory_leaves_the_device_usable, gpus_and_one_cpu);
    add_on_devices(tests, one_stream_waits_for_anothers_event, gpus_and_one_cpu);
    add_on_devices(tests, threads_share_a_function, gpus_and_one_cpu);
}
