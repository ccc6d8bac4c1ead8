/* A search on several GPUs, and on remotes. The remotes here are in this process, behind a callback that can fail. */
#include "driver/fake/timing.h"
#include "tune/fixture.h"

#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#define THREADS VALUES(32, 64, 128, 192, 256, 288, 320, 352, 384, 448, 512, 1024)
#define REGISTERS VALUES(40, 48, 24, 56)

typedef struct node {
    haul_remote *remote;
    atomic_int requests;
    int dies_at; /* it answers no request from this one on, unless that is 0 */
    bool garbles;
    haul_diag *failure;
} node;

static node nodes[4];
static int node_count;

static haul_status carry(void *context, const void *request, size_t size, const void **out_reply, size_t *out_size) {
    node *n = context;
    haul_diag_destroy(n->failure);
    n->failure = NULL;
    haul_status status = haul_remote_answer(n->remote, request, size, out_reply, out_size, &n->failure);
    bool is_dead = ++n->requests >= n->dies_at && n->dies_at;
    if (is_dead && n->garbles) {
        *out_size /= 2;
    } else if (is_dead || status != HAUL_OK) {
        *out_reply = is_dead ? "the node is gone" : haul_diag_text(n->failure);
        *out_size = strlen(*out_reply);
        status = HAUL_ERROR_NO_DEVICE;
    }
    return status;
}

static node *add_node(haul_tuner *tuner, const char *device, const char *card, int dies_at) {
    node *n = &nodes[node_count];
    *n = (node){.dies_at = dies_at};
    ASSERT_OK(haul_remote_create(device, &n->remote, &diag));
    haul_tuner_add_remote(tuner, (char[]){'n', (char)('0' + node_count++), 0}, card, carry, n);
    return n;
}

static void end(haul_tuner *tuner) {
    haul_tuner_destroy(tuner);
    while (node_count) {
        haul_remote_destroy(nodes[--node_count].remote);
        haul_diag_destroy(nodes[node_count].failure);
    }
}

static haul_tuner *run(haul_tuner *tuner) {
    ASSERT_OK(haul_tuner_run(tuner, &diag));
    return tuner;
}

static const haul_trial_info *info_at(const haul_tuner *tuner, uint32_t rank) {
    return haul_trial_get_info(haul_tuner_trial(tuner, rank));
}

static void assert_same_trials(const haul_tuner *a, const haul_tuner *b) {
    ck_assert_uint_eq(haul_tuner_trial_count(a), haul_tuner_trial_count(b));
    for (uint32_t rank = 0; rank < haul_tuner_trial_count(a); rank++) {
        const haul_trial_info *info = info_at(a, rank), *other = assert_trial(b, info->label, info->outcome, NULL);
        ck_assert_str_eq(other->reason, info->reason);
        ck_assert(other->ms == info->ms && other->is_validated == info->is_validated && other->is_checked == info->is_checked);
    }
}

/* Every GPU of a host */

static double true_ms(const haul_trial_info *info) { return fake_ms((int)info->values[0], (int)info->values[1], 0); }

START_TEST(the_cards_share_the_trials_and_their_times_compare) {
    haul_tuner *tuner = run(knobs_tuner("cuda", (haul_tune_options){.flags = HAUL_TUNE_ALL_GPUS}, THREADS, VALUES(40, 48)));
    const haul_station_info *second = haul_tuner_station(tuner, 1);
    ck_assert_str_eq(second->name, "cuda:1");
    ck_assert(second->runs > 1 && haul_tuner_station(tuner, 0)->runs > 1 && !haul_tuner_station(tuner, 2));
    ck_assert_double_eq_tol(second->scale, 0.5, 0.04);
    ck_assert_str_eq(best_of(tuner)->label, "threads=320 registers=48");
    ck_assert(best_of(tuner)->ms == 1);
    for (uint32_t rank = 0; info_at(tuner, rank)->outcome == HAUL_OUTCOME_TIMED; rank++)
        ck_assert_double_eq_tol(info_at(tuner, rank)->ms / true_ms(info_at(tuner, rank)), 1, 0.07);
    end(tuner);
}
END_TEST

START_TEST(a_card_of_another_model_is_left_alone) {
    setenv("FAKE_TWO_MODELS", "1", 1);
    haul_tuner *tuner = run(knobs_tuner("cuda:1", (haul_tune_options){.flags = HAUL_TUNE_ALL_GPUS}, VALUES(32, 64), VALUES(48)));
    ck_assert_str_eq(haul_tuner_station(tuner, 0)->name, "cuda:1");
    ck_assert_ptr_null(haul_tuner_station(tuner, 1));
    end(tuner);
}
END_TEST

START_TEST(a_card_that_refuses_what_another_runs_is_left_out) {
    setenv("FAKE_OLD_CARD", _i ? "1" : "0", 1);
    haul_tuner *tuner =
        run(knobs_tuner("cuda", (haul_tune_options){.flags = HAUL_TUNE_ALL_GPUS}, VALUES(64, 128, 256, 320), VALUES(48, 40)));
    for (uint32_t rank = 0; rank < 8; rank++) ck_assert_uint_eq(info_at(tuner, rank)->outcome, HAUL_OUTCOME_TIMED);
    ck_assert_str_eq(best_of(tuner)->label, "threads=320 registers=48");
    /* On a busy host the first card may keep up alone. */
    const haul_station_info *old = haul_tuner_station(tuner, _i);
    if (!_i || old->runs) {
        ASSERT_CONTAINS(old->loss, _i ? "a candidate that cuda:0 accepts" : "a candidate that cuda:1 accepts");
        ASSERT_CONTAINS(old->loss, "needs a newer driver");
    }
    ck_assert_str_eq(haul_tuner_station(tuner, !_i)->loss, "");
    end(tuner);
}
END_TEST

START_TEST(what_every_card_refuses_is_unfit) {
    setenv("FAKE_OLD_CARD", "0", 1);
    haul_tuner *tuner = knobs_tuner("cpu:sm_90", (haul_tune_options){0}, VALUES(64, 128), VALUES(48));
    for (int i = 0; i < 2; i++) add_node(tuner, "cuda:0", "card 0", 0);
    ASSERT_FAILS(haul_tuner_run(tuner, &diag), HAUL_ERROR_DOES_NOT_FIT, "needs a newer driver");
    for (uint32_t i = 0; i < 2; i++) ck_assert_str_eq(haul_tuner_station(tuner, i)->loss, "");
    end(tuner);
}
END_TEST

/* The sick card is the first, so it gets a candidate however busy the host is. */
START_TEST(what_a_sick_card_rejects_gets_a_second_opinion) {
    setenv(_i ? "FAKE_DYING_CARD" : "FAKE_WRONG_CARD", "0", 1);
    for (int is_later = 0; is_later < 2; is_later++) {
        haul_tune_options options = {.flags = is_later ? 0 : HAUL_TUNE_ALL_GPUS};
        haul_tuner *tuner = run(knobs_tuner(is_later ? "cuda:1" : "cuda:0", options, VALUES(64, 128, 320), VALUES(48, 40)));
        for (uint32_t rank = 0; rank < 6; rank++)
            ck_assert(info_at(tuner, rank)->outcome == HAUL_OUTCOME_TIMED && (!is_later || info_at(tuner, rank)->is_recalled));
        if (!is_later) ASSERT_CONTAINS(haul_tuner_station(tuner, 0)->loss, "it fails a candidate that cuda:1 accepts: ");
        ck_assert_str_eq(haul_tuner_station(tuner, !is_later)->loss, "");
        end(tuner);
    }
}
END_TEST

START_TEST(a_candidate_that_is_right_only_at_times_stays_wrong) {
    setenv("FAKE_GLITCH", "glitch", 1);
    write_text("glitch", "");
    haul_tuner *tuner = knobs_tuner("cuda", (haul_tune_options){.flags = HAUL_TUNE_ALL_GPUS}, VALUES(64), VALUES(48));
    ASSERT_FAILS(haul_tuner_run(tuner, &diag), HAUL_ERROR_KERNEL, "it passed at other times, as with a race");
    ck_assert_uint_eq(info_at(tuner, 0)->outcome, HAUL_OUTCOME_WRONG);
    for (uint32_t i = 0; i < 2; i++) ck_assert_str_eq(haul_tuner_station(tuner, i)->loss, "");
    end(tuner);
}
END_TEST

/* The limit is too short for the first card, and long enough for the second. */
START_TEST(a_card_that_hangs_is_left_out_and_a_slower_one_is_not) {
    setenv(_i ? "FAKE_HUNG_CARD" : "FAKE_SLOW_CARD", "0", 1);
    haul_tune_options options = {.flags = HAUL_TUNE_ALL_GPUS, .timeout_ms = 900};
    haul_tuner *tuner = knobs_tuner("cuda", options, VALUES(64), VALUES(48));
    if (_i) ASSERT_CONTAINS(haul_tuner_station(run(tuner), 0)->loss, "that cuda:1 accepts: it had not finished after 900 ms");
    else ASSERT_FAILS(haul_tuner_run(tuner, &diag), HAUL_ERROR_KERNEL, "as with a race or a faster card");
    ck_assert_uint_eq(info_at(tuner, 0)->outcome, _i ? HAUL_OUTCOME_TIMED : HAUL_OUTCOME_TIMEOUT);
    for (uint32_t i = _i; i < 2; i++) ck_assert_str_eq(haul_tuner_station(tuner, i)->loss, "");
    end(tuner);
}
END_TEST

START_TEST(the_command_uses_every_card_unless_it_is_given_one) {
#define TUNE "haul tune knobs.haul --shape y=1 -D threads=64,128,192,256,320,384 --no-record "
    ASSERT_CONTAINS(shell(0, TUNE).out, "of the runs, and its times were scaled by 0.500.");
    ASSERT_LACKS(shell(0, TUNE "--device cuda --json").out, "cuda:1");
    printed p = shell(0, "FAKE_BROKEN_CARD=1 " TUNE "--json");
    ASSERT_CONTAINS(p.err, "haul: warning: the search went on without cuda:1: in the worker:");
    ASSERT_CONTAINS(p.out, "{\"id\": \"cuda:0\", \"runs\": 6, \"scale\": 1}, {\"id\": \"cuda:1\", \"runs\": 0, \"loss\": ");
}
END_TEST

/* Remotes */

/* It waits until the next node has done most of the work. */
static haul_status carry_slowly(void *context, const void *request, size_t size, const void **out_reply, size_t *out_size) {
    while (nodes[1].requests < 5) usleep(1000);
    return carry(context, request, size, out_reply, out_size);
}

static int32_t stop_after_five(void *count, const haul_trial *trial) {
    (void)trial;
    return ++*(int *)count < 5;
}

/* The first card is held up, so the second times the block that it flatters. That search is stopped before its finals. */
START_TEST(the_finalists_are_timed_on_one_card) {
    int count = 0;
    haul_tuner *tuner = knobs_tuner("cpu:sm_90", (haul_tune_options){.threads = 1}, VALUES(64, 128, 512, 352, 320), VALUES(48));
    ASSERT_OK(haul_remote_create("cuda:0", &nodes[node_count++].remote, &diag));
    haul_tuner_add_remote(tuner, "slow", "card 0", carry_slowly, nodes);
    add_node(tuner, "cuda:1", "card 0", 0);
    haul_tuner_set_progress(tuner, stop_after_five, &count);
    ck_assert_str_eq(best_of(run(tuner))->label, "threads=352 registers=48");
    end(tuner);

    tuner = run(knobs_tuner("cuda:0", (haul_tune_options){0}, VALUES(64, 128, 512, 352, 320), VALUES(48)));
    ck_assert_str_eq(best_of(tuner)->label, "threads=320 registers=48");
    ck_assert(info_at(tuner, 1)->ms == true_ms(info_at(tuner, 1)));
    ck_assert_uint_eq(haul_tuner_station(tuner, 0)->runs, 2);
    end(tuner);
}
END_TEST

/* In the first round a runner and a compiler die, and in the second the first runner and both compilers give bad bytes. */
START_TEST(remotes_that_fail_change_no_trial) {
    haul_tune_options options = {.flags = HAUL_TUNE_NO_RECORD, .seed = 3, .max_trials = 20, .threads = 1};
    haul_tuner *alone = run(knobs_tuner("cuda:0", options, THREADS, REGISTERS));
    options.flags = 0;
    haul_tuner *tuner = knobs_tuner("cpu:sm_90", options, THREADS, REGISTERS);
    add_node(tuner, "cuda:0", "card 0", _i ? 4 : 0)->garbles = _i;
    add_node(tuner, "cuda:0", "card 0", _i ? 0 : 2);
    add_node(tuner, NULL, NULL, 3)->garbles = _i;
    add_node(tuner, NULL, NULL, _i ? 3 : 0)->garbles = _i;
    assert_same_trials(alone, run(tuner));
    ASSERT_CONTAINS(haul_tuner_station(tuner, !_i)->loss, _i ? "a remote's reply" : "the node is gone");
    ck_assert_str_eq(haul_tuner_station(tuner, _i)->loss, "");
    ck_assert_uint_eq(haul_tuner_station(tuner, 2)->compiles, 2);
    ck_assert_uint_ge(haul_tuner_station(tuner, 3)->compiles, _i ? 2 : 18);
    end(tuner);

    /* The record is the one that a tuner on that card has. */
    tuner = run(knobs_tuner("cuda:0", options, THREADS, REGISTERS));
    assert_same_trials(alone, tuner);
    ck_assert_uint_eq(haul_tuner_station(tuner, 0)->runs, 0);
    shell(0, "test $(ls records | wc -l) = 1");
    end(tuner);
    end(alone);
}
END_TEST

START_TEST(remotes_reject_what_one_process_rejects) {
    haul_tuner *tuners[2];
    for (int i = 0; i < 2; i++) {
        tuners[i] = scale_tuner(open_device("cpu:gfx942"), (haul_tune_options){.records = i ? "far" : "near"}, VALUES(64),
                                VALUES(SOUND, FIRST_HALF, TOO_LARGE, NO_BARRIER));
        haul_tuner_add_param(tuners[i], "idle", VALUES(0, 1));
    }
    for (int i = 0; i < 2; i++) add_node(tuners[1], "cpu:gfx942", "CPU model of gfx942", 0);
    add_node(tuners[1], NULL, NULL, 0);
    assert_same_trials(run(tuners[0]), run(tuners[1]));
    /* Three candidates run, and the wrong one on both. */
    ck_assert_uint_eq(haul_tuner_station(tuners[1], 0)->runs + haul_tuner_station(tuners[1], 1)->runs, 4);
    shell(0, "cmp near/* far/*");
    end(tuners[1]);
    end(tuners[0]);
}
END_TEST

/* A node's first request poses the problem. The sick one or its witness dies at the second or the third hearing. In the last
 * rounds another witness takes over, which is sound or sick. */
START_TEST(a_node_that_dies_confirms_no_second_opinion) {
    static const int deaths[][2] = {{3, 0}, {4, 0}, {0, 3}, {0, 4}, {0, 3}, {0, 3}};
    bool has_third = _i == 4, has_sick_third = _i == 5;
    setenv("FAKE_WRONG_CARD", "0", 1);
    haul_tuner *tuner = knobs_tuner("cpu:sm_90", (haul_tune_options){.threads = 1}, VALUES(64), VALUES(48));
    add_node(tuner, "cuda:0", "card 0", deaths[_i][0]);
    add_node(tuner, "cuda:1", "card 0", deaths[_i][1]);
    if (has_third || has_sick_third) add_node(tuner, has_third ? "cuda:1" : "cuda:0", "card 0", 0);
    if (has_third) ASSERT_CONTAINS(haul_tuner_station(run(tuner), 0)->loss, "it fails a candidate that n2 accepts");
    else
        ASSERT_FAILS(haul_tuner_run(tuner, &diag), HAUL_ERROR_KERNEL,
                     has_sick_third ? "it passed at other times" : "stopped answering before that was confirmed");
    ck_assert_uint_eq(info_at(tuner, 0)->outcome, has_third ? HAUL_OUTCOME_TIMED : HAUL_OUTCOME_WRONG);
    ASSERT_CONTAINS(haul_tuner_station(tuner, !deaths[_i][0])->loss, "the node is gone");
    end(tuner);
}
END_TEST

START_TEST(a_wrong_result_after_a_refusal_is_not_passed_over) {
    setenv("FAKE_OLD_CARD", "0", 1);
    setenv("FAKE_GLITCH", "glitch", 1);
    write_text("glitch", "");
    haul_tuner *tuner = knobs_tuner("cpu:sm_90", (haul_tune_options){.threads = 1}, VALUES(64), VALUES(48));
    for (int i = 0; i < 3; i++) add_node(tuner, i ? "cuda:1" : "cuda:0", "card 0", 0);
    ASSERT_FAILS(haul_tuner_run(tuner, &diag), HAUL_ERROR_KERNEL, "it passed at other times, as with a race");
    ck_assert_uint_eq(info_at(tuner, 0)->outcome, HAUL_OUTCOME_WRONG);
    end(tuner);
}
END_TEST

static int32_t join_after_five(void *tuner, const haul_trial *trial) {
    (void)trial;
    if (haul_tuner_trial_count(tuner) >= 5 && node_count == 1) {
        add_node(tuner, "cuda:0", "card 0", 0);
        add_node(tuner, NULL, NULL, 0);
    }
    return 1;
}

START_TEST(remotes_that_join_late_are_used_and_change_no_trial) {
    haul_tune_options options = {.flags = HAUL_TUNE_NO_RECORD | (_i ? HAUL_TUNE_RANDOM : 0), .seed = 3, .max_trials = 30};
    haul_tuner *alone = run(knobs_tuner("cuda:0", options, THREADS, REGISTERS));
    haul_tuner *tuner = knobs_tuner("cpu:sm_90", options, THREADS, REGISTERS);
    add_node(tuner, "cuda:0", "card 0", 0);
    haul_tuner_set_progress(tuner, join_after_five, tuner);
    assert_same_trials(alone, run(tuner));
    const haul_station_info *runner = haul_tuner_station(tuner, 1), *compiler = haul_tuner_station(tuner, 2);
    ck_assert(runner->runs > 1 && compiler->compiles > 1 && !*runner->loss && !*compiler->loss);

    haul_tuner_add_remote(alone, "late", "card 0", carry, nodes);
    ASSERT_FAILS(haul_tuner_run(alone, &diag), HAUL_ERROR_ARGUMENT, "'late' comes after the search began on this host's device");
    end(tuner);
    end(alone);
}
END_TEST

/* A second compile would put a new file in an entry's place. */
START_TEST(a_remote_compiles_through_its_machines_cache) {
    for (int is_later = 0; is_later < 2; is_later++) {
        haul_tuner *tuner = knobs_tuner("cuda:0", (haul_tune_options){.flags = HAUL_TUNE_NO_RECORD}, VALUES(64, 320), VALUES(48));
        add_node(tuner, NULL, NULL, 0);
        ck_assert(best_of(run(tuner))->ms == 1 && haul_tuner_station(tuner, 1)->compiles == 2);
        shell(0, is_later ? "ls -i cache | cmp - entries" : "ls -i cache > entries && test $(wc -l < entries) = 2");
        end(tuner);
    }
}
END_TEST

START_TEST(with_no_runner_left_the_run_fails_and_can_go_on) {
    haul_tuner *tuner = knobs_tuner("cpu:sm_90", (haul_tune_options){0}, VALUES(64, 128, 256, 320), VALUES(48));
    for (int i = 0; i < 2; i++) add_node(tuner, "cuda:0", "card 0", 3);
    ASSERT_FAILS(haul_tuner_run(tuner, &diag), HAUL_ERROR_NO_DEVICE, "no device is left to run candidates; the last, n");
    nodes[0].dies_at = nodes[1].dies_at = 0;
    ck_assert_uint_eq(haul_tuner_trial_count(run(tuner)), 4);
    ck_assert_str_eq(best_of(tuner)->label, "threads=320 registers=48");
    end(tuner);
}
END_TEST

START_TEST(a_remote_must_be_what_the_tuner_expects) {
    static const struct {
        const char *chip, *device, *card, *words;
    } cases[] = {
        {"cpu:sm_90", "cuda:0", "another", "the tuner expects 'another' (sm_90), and this remote's cuda:0 is 'card 0' (sm_90)"},
        {"cpu:sm_80", "cuda:0", "card 0", "the tuner expects 'card 0' (sm_80)"},
        {"cpu:sm_90", NULL, "card 0", "this remote has none"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        haul_tuner *tuner = knobs_tuner(cases[i].chip, (haul_tune_options){0}, VALUES(64), VALUES(48));
        add_node(tuner, cases[i].device, cases[i].card, 0);
        ASSERT_FAILS(haul_tuner_run(tuner, &diag), HAUL_ERROR_NO_DEVICE, cases[i].words);
        end(tuner);
    }
    haul_remote *remote = NULL;
    ASSERT_FAILS(haul_remote_create("cuda:7", &remote, &diag), HAUL_ERROR_NO_DEVICE, "there is no device cuda:7");
}
END_TEST

START_TEST(stations_that_cannot_go_together_are_refused) {
    haul_tuner *tuner = knobs_tuner("cpu", (haul_tune_options){0}, VALUES(64), VALUES(48));
    add_node(tuner, "cuda:0", "card 0", 0);
    add_node(tuner, "cuda:1", "card 1", 0);
    ASSERT_FAILS(haul_tuner_run(tuner, &diag), HAUL_ERROR_ARGUMENT, "times of different models cannot be compared");
    end(tuner);
    tuner = knobs_tuner("cpu", (haul_tune_options){.flags = HAUL_TUNE_IN_PROCESS}, VALUES(64), VALUES(48));
    add_node(tuner, "cuda:0", "card 0", 0);
    ASSERT_FAILS(haul_tuner_run(tuner, &diag), HAUL_ERROR_ARGUMENT, "neither HAUL_TUNE_IN_PROCESS nor HAUL_TUNE_ALL_GPUS");
    end(tuner);
    tuner = knobs_tuner("cpu", (haul_tune_options){0}, VALUES(64), VALUES(48));
    haul_tuner_add_remote(tuner, "n", NULL, NULL, NULL);
    ASSERT_FAILS(haul_tuner_run(tuner, &diag), HAUL_ERROR_ARGUMENT, "haul_tuner_add_remote: send is NULL");
    end(tuner);
    haul_tune_options both = {sizeof both, .flags = HAUL_TUNE_ALL_GPUS | HAUL_TUNE_IN_PROCESS};
    ASSERT_FAILS(haul_tuner_create("k", open_device("cpu"), &both, &tuner, &diag), HAUL_ERROR_ARGUMENT, "exclude each other");
}
END_TEST

/* Before each request, the remote gets it cut short at many lengths, and with another version. */
static haul_status carry_damaged(void *context, const void *request, size_t size, const void **out_reply, size_t *out_size) {
    haul_remote *remote = ((node *)context)->remote;
    for (size_t length = 0; length < size; length += 1 + length / 8)
        ck_assert_int_ne(haul_remote_answer(remote, request, length, out_reply, out_size, NULL), HAUL_OK);
    char *other = memcpy(malloc(size), request, size);
    other[sizeof(uint64_t)] = 'x';
    ASSERT_FAILS(haul_remote_answer(remote, other, size, out_reply, out_size, &diag), HAUL_ERROR_UNSUPPORTED,
                 "need the same release");
    free(other);
    return carry(context, request, size, out_reply, out_size);
}

START_TEST(a_remote_refuses_damaged_requests_and_goes_on) {
    haul_tuner *tuner = knobs_tuner("cpu:sm_90", (haul_tune_options){0}, VALUES(64), VALUES(48));
    for (int i = 0; i < 2; i++) {
        ASSERT_OK(haul_remote_create(i ? NULL : "cuda:0", &nodes[node_count++].remote, &diag));
        haul_tuner_add_remote(tuner, "n", i ? NULL : "card 0", carry_damaged, &nodes[i]);
    }
    ck_assert(best_of(run(tuner))->ms == 1.25 && haul_tuner_station(tuner, 1)->compiles == 1);
    end(tuner);
}
END_TEST

void add_tests(TCase *tests) {
    prepare_for_tuning(tests);
    tcase_add_checked_fixture(tests, use_timing_fake, NULL);
    tcase_add_test(tests, the_cards_share_the_trials_and_their_times_compare);
    tcase_add_test(tests, a_card_of_another_model_is_left_alone);
    tcase_add_loop_test(tests, a_card_that_refuses_what_another_runs_is_left_out, 0, 2);
    tcase_add_test(tests, what_every_card_refuses_is_unfit);
    tcase_add_loop_test(tests, what_a_sick_card_rejects_gets_a_second_opinion, 0, 2);
    tcase_add_test(tests, a_candidate_that_is_right_only_at_times_stays_wrong);
    tcase_add_loop_test(tests, a_card_that_hangs_is_left_out_and_a_slower_one_is_not, 0, 2);
    tcase_add_test(tests, the_command_uses_every_card_unless_it_is_given_one);
    tcase_add_test(tests, the_finalists_are_timed_on_one_card);
    tcase_add_loop_test(tests, remotes_that_fail_change_no_trial, 0, 2);
    tcase_add_test(tests, remotes_reject_what_one_process_rejects);
    tcase_add_loop_test(tests, a_node_that_dies_confirms_no_second_opinion, 0, 6);
    tcase_add_test(tests, a_wrong_result_after_a_refusal_is_not_passed_over);
    tcase_add_loop_test(tests, remotes_that_join_late_are_used_and_change_no_trial, 0, 2);
    tcase_add_test(tests, a_remote_compiles_through_its_machines_cache);
    tcase_add_test(tests, with_no_runner_left_the_run_fails_and_can_go_on);
    tcase_add_test(tests, a_remote_must_be_what_the_tuner_expects);
    tcase_add_test(tests, stations_that_cannot_go_together_are_refused);
    tcase_add_test(tests, a_remote_refuses_damaged_requests_and_goes_on);
}
