/* Trouble with the disk costs only time. The linker sends the library's writes here (tests.cmake). */
#include "cache/samples.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NOBODY = 65534 };

/* What happens once a large write is half done. Check's own writes are small. */
static enum { NOTHING, DISK_FILLS, PROCESS_IS_KILLED, SIGNAL_INTERRUPTS } halfway;

/* NOLINTBEGIN(bugprone-reserved-identifier, misc-use-internal-linkage): the linker chooses these names */
ssize_t __real_write(int descriptor, const void *bytes, size_t size),
    __wrap_write(int descriptor, const void *bytes, size_t size);

ssize_t __wrap_write(int descriptor, const void *bytes, size_t size) {
    static bool is_halfway;
    if (halfway == NOTHING || (!is_halfway && size < 1000)) return __real_write(descriptor, bytes, size);
    is_halfway = !is_halfway;
    if (is_halfway) return __real_write(descriptor, bytes, size / 2);
    if (halfway == PROCESS_IS_KILLED) raise(SIGKILL);
    errno = halfway == DISK_FILLS ? ENOSPC : EINTR;
    return -1;
}
/* NOLINTEND(bugprone-reserved-identifier, misc-use-internal-linkage) */

static haul_cache *disk_cache(void) { return open_cache(HAUL_CACHE_NO_MEMORY, 0, 0); }

static void assert_recovers(haul_cache *cache, uint64_t failures) {
    ck_assert_uint_eq(compile_through(cache, 2), HAUL_CACHE_MISSES);
    ck_assert_uint_eq(compile_through(cache, 2), HAUL_CACHE_DISK_HITS);
    ck_assert_uint_eq(haul_cache_count(cache, HAUL_CACHE_DISK_FAILURES), failures);
}

/* $f is the entry, and `other` that of another kernel. */
static const char *const damage[] = {": >$f",
                                     "truncate -s -1 $f",
                                     "echo >>$f",
                                     "printf XX | dd of=$f bs=1 seek=2000 conv=notrunc",
                                     "n=$(wc -c <$f); head -c $n /dev/zero >$f",
                                     "truncate -s 3G $f",
                                     "cp other $f",
                                     "rm $f; mkfifo $f"};

START_TEST(a_damaged_entry_is_replaced) {
    haul_cache *cache = disk_cache();
    compile_through(cache, 3);
    shell(0, "mv cache/*.entry other");
    compile_through(cache, 2);
    shell(0, "f=$(ls cache/*.entry); %s", damage[_i]);
    assert_recovers(cache, 1);
}
END_TEST

START_TEST(a_full_disk_leaves_nothing_behind) {
    haul_cache *cache = disk_cache();
    halfway = DISK_FILLS;
    ck_assert_uint_eq(compile_through(cache, 2), HAUL_CACHE_MISSES);
    halfway = NOTHING;
    shell(0, "rmdir cache");
    halfway = SIGNAL_INTERRUPTS;
    assert_recovers(cache, 1);
}
END_TEST

START_TEST(a_limit_on_the_size_of_files_raises_no_signal) {
    haul_cache *cache = disk_cache();
    haul_kernel *kernel = kernel_of(sample_text, NULL);
    haul_compile_options options = {sizeof options, .cache = cache};
    haul_program *program = NULL;
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, usual.rlim_max});
    haul_status status = haul_compile(kernel, "sm_80", &options, &program, NULL);
    setrlimit(RLIMIT_FSIZE, &usual);
    ck_assert_int_eq(status, HAUL_OK);
    haul_program_destroy(program);

    assert_recovers(cache, 1);
}
END_TEST

static int wait_for(pid_t child) {
    int status = -1;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    return status;
}

START_TEST(a_writer_that_is_killed_publishes_nothing) {
    pid_t child = check_fork();
    if (child == 0) {
        halfway = PROCESS_IS_KILLED;
        compile_through(disk_cache(), 2);
        _exit(0);
    }
    int status = wait_for(child);
    ck_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    assert_recovers(disk_cache(), 0);
    shell(0, "test -s cache/*.new-* && touch -d '1 hour ago' cache/*.new-*");
    compile_through(disk_cache(), 3);
    shell(1, "test -e cache/*.new-*");
}
END_TEST

START_TEST(a_read_only_folder_is_still_read) {
    haul_cache *cache = disk_cache();
    compile_through(cache, 2);
    shell(0, "chmod a+rx .. . && chmod 444 cache/* && chmod 555 cache");
    /* Root may write anywhere. */
    bool is_root = geteuid() == 0;
    if (is_root) ck_assert_int_eq(seteuid(NOBODY), 0);
    haul_cache_counter results[] = {compile_through(cache, 2), compile_through(cache, 3), compile_through(cache, 3)};
    if (is_root) ck_assert_int_eq(seteuid(0), 0);
    shell(0, "chmod 700 cache");
    ck_assert(results[0] == HAUL_CACHE_DISK_HITS && results[1] == HAUL_CACHE_MISSES && results[2] == HAUL_CACHE_MISSES);
    ck_assert_uint_eq(haul_cache_count(cache, HAUL_CACHE_DISK_FAILURES), 2);
}
END_TEST

START_TEST(a_file_in_the_place_of_the_folder_leaves_the_memory_tier) {
    write_text("cache", "mine");
    haul_cache *cache = open_cache(0, 0, 0);
    ck_assert_uint_eq(compile_through(cache, 2), HAUL_CACHE_MISSES);
    ck_assert_uint_eq(compile_through(cache, 2), HAUL_CACHE_MEMORY_HITS);
    ck_assert_uint_eq(haul_cache_count(cache, HAUL_CACHE_DISK_FAILURES), 1);
}
END_TEST

/* The cap holds about half of the kernels, so the processes also evict what the others are reading. */
START_TEST(processes_share_a_folder) {
    enum { PROCESSES = 4, KERNELS = 8, ROUNDS = 40 };
    size_t size = 0;
    output_of(program_of(sample_text, "sm_80"), HAUL_OUTPUT_SAVED, &size);
    pid_t children[PROCESSES];
    for (int i = 0; i < PROCESSES; i++) {
        if ((children[i] = check_fork()) != 0) continue;
        haul_cache *cache = open_cache(HAUL_CACHE_NO_MEMORY, 6 * size, 0);
        uint64_t state = (uint64_t)i;
        for (int round = 0; round < ROUNDS; round++) compile_through(cache, (int)(next_random(&state) % KERNELS) + 1);
        _exit(haul_cache_count(cache, HAUL_CACHE_DISK_HITS) == 0);
    }
    for (int i = 0; i < PROCESSES; i++) ck_assert_int_eq(wait_for(children[i]), 0);
    shell(0, "test $(cat cache/* | wc -c) -le %zu", (6 + PROCESSES) * size);
    haul_cache *cache = disk_cache();
    for (int stages = 1; stages <= KERNELS; stages++) compile_through(cache, stages);
    ck_assert_uint_gt(haul_cache_count(cache, HAUL_CACHE_DISK_HITS), 0);
    ck_assert_uint_eq(haul_cache_count(cache, HAUL_CACHE_DISK_FAILURES), 0);
}
END_TEST

void add_tests(TCase *tests) {
    use_empty_folder(tests);
    tcase_add_loop_test(tests, a_damaged_entry_is_replaced, 0, COUNT_OF(damage));
    tcase_add_test(tests, a_full_disk_leaves_nothing_behind);
    tcase_add_test(tests, a_limit_on_the_size_of_files_raises_no_signal);
    tcase_add_test(tests, a_writer_that_is_killed_publishes_nothing);
    tcase_add_test(tests, a_read_only_folder_is_still_read);
    tcase_add_test(tests, a_file_in_the_place_of_the_folder_leaves_the_memory_tier);
    tcase_add_test(tests, processes_share_a_folder);
}
