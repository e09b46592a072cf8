/* When waits are a deadlock, and when they only look like one. */
#include "base/error.h"
#include "cli/status/diagnosis.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { RANKS_MOST = 8 };

struct scene {
    struct job_snapshot snapshot;
    struct rank_status ranks[RANKS_MOST];
    Status__Report first[RANKS_MOST];
    Status__Report last[RANKS_MOST];
    Status__Wait waits[RANKS_MOST];
    Status__Wait *lists[RANKS_MOST][2];
};

/* One letter a rank: a digit waits for that rank, * for any message, ? for anything, F at the fence, and . is
 * outside the library. */
static void stage(struct scene *scene, const char *script)
{
    *scene = (struct scene){.snapshot = {.size = (uint32_t)strlen(script), .ranks = scene->ranks}};
    for (size_t rank = 0; script[rank]; rank++) {
        char letter = script[rank];
        scene->waits[rank] = (Status__Wait){.peer = letter - '0', .age_ms = 5000};
        scene->waits[rank].aim = letter == '*'   ? STATUS__WAIT__AIM__MESSAGE
                                 : letter == '?' ? STATUS__WAIT__AIM__EVENTS
                                 : letter == 'F' ? STATUS__WAIT__AIM__FENCE
                                                 : STATUS__WAIT__AIM__PEER;
        scene->lists[rank][0] = &scene->waits[rank];
        scene->last[rank] = (Status__Report){.host = "",
                                             .phase = STATUS__PHASE__JOINED,
                                             .at_fence = letter == 'F',
                                             .clock_ns = SECOND,
                                             .n_waits = letter != '.',
                                             .waits = scene->lists[rank]};
        scene->ranks[rank] = (struct rank_status){.first = &scene->first[rank], .report = &scene->last[rank]};
    }
}

/* `expected` has each finding's kind with its ranks. */
static void expect_findings(const struct scene *scene, const char *expected)
{
    static struct diagnosis diagnosis;
    diagnose(&diagnosis, &scene->snapshot, SECOND);
    rh_error found = {0};
    for (size_t i = 0; i < diagnosis.count; i++) {
        error_append(&found, "%s%s ", i ? ", " : "", diagnosis.findings[i].kind);
        rankset_for_each (rank, &diagnosis.findings[i].ranks)
            error_append(&found, "%u", rank);
    }
    assert_string_equal(found.message, expected);
    assert_int_equal(diagnosis.healthy, !strstr(expected, "deadlock") && !strstr(expected, "cut"));
    diagnosis_free(&diagnosis);
}

static void only_the_ranks_in_a_cycle_are_blamed(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"10", "deadlock 01"},
        {"0.", "deadlock 0"},
        {"1231.", "deadlock 123"},
        {"10322", "deadlock 01, deadlock 23"},
        {"FF0", "deadlock 02, fence 2"},
        {"F.0", "deadlock 02, fence 12"},
        {"*00", "deadlock 01"},
        {"123.", "holdup 3"},
        {"FF.", "fence 2"},
        {"*0.", "holdup 0"},
        {"?0", "holdup 0"},
        {"??", ""},
    };
    struct scene scene;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        stage(&scene, cases[i][0]);
        expect_findings(&scene, cases[i][1]);
    }
}

static void a_cycle_with_any_sign_of_life_is_no_deadlock(void **state)
{
    (void)state;
    struct scene scene;
    stage(&scene, "10");
    scene.last[1].operations = 1;
    expect_findings(&scene, "");

    stage(&scene, "10");
    scene.last[1].bytes_received = 1 << 20;
    expect_findings(&scene, "");

    stage(&scene, "10");
    scene.last[1].delivering = true;
    expect_findings(&scene, "");

    stage(&scene, "10");
    scene.last[1].cpu_ns = SECOND / 2;
    expect_findings(&scene, "");

    stage(&scene, "10");
    scene.waits[1].age_ms = 10;
    expect_findings(&scene, "holdup 1");

    stage(&scene, "10?");
    scene.lists[1][scene.last[1].n_waits++] = &scene.waits[2];
    expect_findings(&scene, "");
}

static void a_service_may_wait_for_clients(void **state)
{
    (void)state;
    struct scene scene;
    stage(&scene, "*");
    expect_findings(&scene, "");
    stage(&scene, "**");
    scene.snapshot.open = true;
    expect_findings(&scene, "");
}

static void a_wait_for_several_peers_is_stuck_only_if_all_are(void **state)
{
    (void)state;
    static const char *const cases[][2] = {{"?00", "deadlock 01"}, {"?0.", "holdup 0"}};
    struct scene scene;
    int64_t peers[] = {1, 2};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        stage(&scene, cases[i][0]);
        scene.waits[0].aim = STATUS__WAIT__AIM__PEERS;
        scene.waits[0].peers = peers;
        scene.waits[0].n_peers = COUNT_OF(peers);
        expect_findings(&scene, cases[i][1]);
    }
}

static void mismatch_tags(Status__Wait *wait)
{
    static Status__Unmatched tags[] = {{.tag = 7}, {.tag = 8}};
    static Status__Unmatched *lists[] = {&tags[0], &tags[1]};
    wait->awaited = &lists[0];
    wait->arrived = &lists[1];
    wait->n_awaited = wait->n_arrived = 1;
}

static void a_cycle_through_a_polling_rank_is_a_deadlock_only_with_a_mismatch(void **state)
{
    (void)state;
    struct scene scene;
    stage(&scene, "10");
    scene.waits[1].tentative = true;
    scene.last[1].cpu_ns = scene.last[1].polling_ns = SECOND;
    expect_findings(&scene, "stall 01");
    mismatch_tags(&scene.waits[1]);
    expect_findings(&scene, "deadlock 01, mismatch 1");

    /* Another thread computes. */
    scene.last[1].cpu_ns = scene.last[1].polling_ns = 2 * SECOND;
    expect_findings(&scene, "holdup 1");
}

static void a_mismatch_is_no_trouble_while_the_sender_may_go_on(void **state)
{
    (void)state;
    struct scene scene;
    stage(&scene, "1.");
    mismatch_tags(&scene.waits[0]);
    expect_findings(&scene, "mismatch 0, holdup 1");
}

static void a_young_dial_is_watched_until_it_counts_as_a_cut(void **state)
{
    (void)state;
    struct scene scene;
    Status__Dial dial = {.peer = 1, .name = "", .age_ms = 10, .attempts = ""};
    stage(&scene, "..");
    scene.snapshot.job = "train";
    scene.last[0].dials = (Status__Dial *[]){&dial};
    scene.last[0].n_dials = 1;
    assert_false(snapshot_is_complete(&scene.snapshot, SECOND));
    dial.age_ms = 600;
    assert_true(snapshot_is_complete(&scene.snapshot, SECOND));
    expect_findings(&scene, "cut 01");
}

static void a_rail_is_cut_only_if_nothing_is_acknowledged(void **state)
{
    (void)state;
    struct scene scene;
    Status__Rail rails[] = {{.remote = "", .outstanding = true}, {.remote = "", .outstanding = true}};
    Status__Endpoint endpoints[] = {
        {.peer = 1, .cause = "", .n_rails = 1, .rails = (Status__Rail *[]){&rails[0]}},
        {.peer = 1, .cause = "", .n_rails = 1, .rails = (Status__Rail *[]){&rails[1]}},
    };
    stage(&scene, "..");
    scene.first[0].endpoints = (Status__Endpoint *[]){&endpoints[0]};
    scene.last[0].endpoints = (Status__Endpoint *[]){&endpoints[1]};
    scene.first[0].n_endpoints = scene.last[0].n_endpoints = 1;
    expect_findings(&scene, "cut 01");
    rails[1].delivered++;
    expect_findings(&scene, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_ranks_in_a_cycle_are_blamed),
        cmocka_unit_test(a_cycle_with_any_sign_of_life_is_no_deadlock),
        cmocka_unit_test(a_service_may_wait_for_clients),
        cmocka_unit_test(a_wait_for_several_peers_is_stuck_only_if_all_are),
        cmocka_unit_test(a_cycle_through_a_polling_rank_is_a_deadlock_only_with_a_mismatch),
        cmocka_unit_test(a_mismatch_is_no_trouble_while_the_sender_may_go_on),
        cmocka_unit_test(a_young_dial_is_watched_until_it_counts_as_a_cut),
        cmocka_unit_test(a_rail_is_cut_only_if_nothing_is_acknowledged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
