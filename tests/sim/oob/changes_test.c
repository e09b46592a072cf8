/* Changes to values at a server: each is answered, takes effect at most once, and undoes no newer one. */
#include "job.h"
#include "oob/status/state.h"

#include <stdio.h>
#include <string.h>

enum { SERVER, FIRST, SECOND_MEMBER, PLACES };

static const char large[OOB_VALUE_MAX];

static struct oob *start(struct job *job, int place, const char *more)
{
    char settings[128];
    snprintf(settings, sizeof settings, "job=job%d timeouts.peer=6s %s %s", place,
             place == SERVER ? "network.ports=7000 serve.capacity=2MiB" : "server=10.0.0.1:7000", more);
    member_free(job->ranks[place]);
    struct member *member = job->ranks[place] = member_open(job->sim, job->hosts[place], 1024, settings);
    oob_join(member->oob, NULL);
    SIM_AWAIT(job->sim, 10 * SECOND, place == SERVER || member->oob->kvs->server);
    return member->oob;
}

static struct job *start_all(uint64_t seed, bool keeps)
{
    struct job *job = job_new(seed, PLACES, PLACES, "");
    for (int place = 0; place < PLACES; place++)
        start(job, place, keeps ? "server_keeps=true" : "");
    SIM_AWAIT(job->sim, SECOND, session_find(job->ranks[SERVER]->oob, "job1", 0)->client->clock.own);
    return job;
}

/* NULL withdraws. */
static void begin_change(struct job *job, int place, const char *name, const char *text)
{
    struct oob *oob = job->ranks[place]->oob;
    assert_int_equal(
        text ? oob_publish(oob, name, text, strlen(text) + 1, NULL) : oob_withdraw(oob, name, NULL), RH_OK);
    oob_await_server(oob, 1, name);
}

static rh_status await_answers(struct job *job, int place)
{
    const struct member *member = job->ranks[place];
    SIM_AWAIT(job->sim, 60 * SECOND, member->oob->kvs->server && !changes_are_unanswered(member->oob));
    SIM_CHECK(job->sim, list_empty(&member->oob->kvs->changes.waiters));
    return member->done.status;
}

static void change(struct job *job, int place, const char *name, const char *text)
{
    begin_change(job, place, name, text);
    SIM_CHECK(job->sim, await_answers(job, place) == RH_OK);
}

static const struct entry *entry_of(const struct job *job, const char *name)
{
    return topic_latest(directory_topic(&job->ranks[SERVER]->oob->kvs->directory, name));
}

static bool holds(const struct job *job, const char *name, const char *text)
{
    const struct entry *entry = entry_of(job, name);
    return text ? entry && !strcmp((const char *)entry->data, text) : !entry;
}

static void cut_off(struct job *job, bool cut)
{
    sim_cut(job->hosts[SERVER], job->hosts[FIRST], cut);
}

static void outlast_association(struct job *job)
{
    SIM_AWAIT(job->sim, 30 * SECOND, !job->ranks[FIRST]->oob->kvs->server);
    sim_run(job->sim, 20 * SECOND);
}

/* Until the server has less room than a large value takes. */
static void fill(struct job *job)
{
    for (int count = 0; job->ranks[SECOND_MEMBER]->done.status == RH_OK; count++) {
        char name[16];
        snprintf(name, sizeof name, "filler%d", count);
        oob_publish(job->ranks[SECOND_MEMBER]->oob, name, large, sizeof large, NULL);
        oob_await_server(job->ranks[SECOND_MEMBER]->oob, 1, name);
        await_answers(job, SECOND_MEMBER);
    }
    assert_int_equal(job->ranks[SECOND_MEMBER]->done.status, RH_LIMIT);
}

static void a_full_server_says_so_and_keeps_the_old_value(void **state)
{
    (void)state;
    struct job *job = start_all(1, true);
    fill(job);
    for (int keeps = 0; keeps < 2; keeps++) {
        struct oob *oob = start(job, FIRST, keeps ? "server_keeps=true" : "");
        const struct member *member = job->ranks[FIRST];
        change(job, FIRST, "leader", "old");
        oob_publish(oob, "leader", large, sizeof large, NULL);
        oob_await_server(oob, 1, "leader");
        assert_int_equal(await_answers(job, FIRST), RH_LIMIT);
        SIM_CHECK(job->sim, holds(job, "leader", "old") && !member->warned.count);

        oob_publish(oob, "unawaited", large, sizeof large, NULL);
        oob_leave(oob, NEVER);
        SIM_AWAIT(job->sim, 10 * SECOND, !member->oob);
        SIM_CHECK(job->sim, member->left.status == RH_LIMIT && answer_says(&member->left, "\"unawaited\""));
        SIM_CHECK(job->sim, answer_says(&member->warned, "did not keep \"unawaited\""));
    }

    struct oob *oob = start(job, FIRST, "server_keeps=true");
    oob_publish(oob, "filler0", large, sizeof large, NULL);
    change(job, FIRST, "filler1", NULL);
    oob_publish(oob, "leader", large, sizeof large, NULL);
    await_answers(job, FIRST);
    assert_int_equal(oob->kvs->changes.refusal.status, RH_OK);
    job_free(job);
}

enum timing { ANSWERED, APPLIED_UNHEARD, DELAYED, TIMINGS };

/* The first member's change is older, and reaches the server again, or at last, after the second's. */
static void repeat_after_outage(uint64_t seed)
{
    enum timing timing = seed % TIMINGS;
    bool meets_anew = seed / 3 % 2;
    bool keeps = seed / 6 % 4 != 3;
    const char *older = seed / 6 % 4 == 1 ? NULL : "older";
    const char *newer = seed / 6 % 4 == 2 ? NULL : "newer";
    struct job *job = start_all(seed, keeps);
    change(job, SECOND_MEMBER, "leader", "first");
    cut_off(job, timing == DELAYED);
    begin_change(job, FIRST, "leader", older);
    if (timing == ANSWERED)
        await_answers(job, FIRST);
    if (timing == APPLIED_UNHEARD)
        SIM_AWAIT(job->sim, SECOND, holds(job, "leader", older));
    cut_off(job, true);
    sim_reset(job->hosts[FIRST], seed / 24 % 2 ? 100 : 0);
    sim_run(job->sim, timing == DELAYED || !keeps ? SECOND : 0);
    change(job, SECOND_MEMBER, "leader", newer);
    if (meets_anew)
        outlast_association(job);
    cut_off(job, false);
    SIM_CHECK(job->sim, await_answers(job, FIRST) == RH_OK);
    sim_run(job->sim, 5 * SECOND);
    SIM_CHECK(job->sim, holds(job, "leader", newer));
    job_free(job);
}

static void a_change_that_is_sent_again_undoes_no_newer_one(void **state)
{
    (void)state;
    sim_for_seeds(96, repeat_after_outage);
}

static void a_delayed_change_that_is_the_newest_takes_effect_once(void **state)
{
    (void)state;
    struct job *job = start_all(1, true);
    cut_off(job, true);
    change(job, SECOND_MEMBER, "leader", "older");
    begin_change(job, FIRST, "leader", "newer");
    outlast_association(job);
    cut_off(job, false);
    SIM_AWAIT(job->sim, 30 * SECOND, holds(job, "leader", "newer"));
    uint64_t version = entry_of(job, "leader")->version;

    cut_off(job, true);
    outlast_association(job);
    cut_off(job, false);
    assert_int_equal(await_answers(job, FIRST), RH_OK);
    assert_int_equal(entry_of(job, "leader")->version, version);
    job_free(job);
}

static void a_server_that_was_suspended_keeps_the_newer_change(void **state)
{
    (void)state;
    struct job *job = start_all(1, true);
    cut_off(job, true);
    change(job, SECOND_MEMBER, "leader", "older");
    begin_change(job, FIRST, "leader", "newer");
    sim_stop(job->ranks[SERVER]->process, true);
    outlast_association(job);
    sim_stop(job->ranks[SERVER]->process, false);
    cut_off(job, false);
    SIM_AWAIT(job->sim, 60 * SECOND, holds(job, "leader", "newer"));
    job_free(job);
}

static void a_member_whose_clock_stood_still_loses_no_change(void **state)
{
    (void)state;
    struct job *job = start_all(1, true);
    change(job, FIRST, "leader", "first");
    change(job, SECOND_MEMBER, "leader", "older");
    session_find(job->ranks[SERVER]->oob, "job1", 0)->client->clock.own -= 3 * SECOND;
    change(job, FIRST, "leader", "newer");
    SIM_CHECK(job->sim, holds(job, "leader", "newer"));
    job_free(job);
}

static void a_restarted_server_gets_back_only_what_was_in_force(void **state)
{
    (void)state;
    struct job *job = start_all(1, true);
    change(job, FIRST, "colour", "red");
    change(job, FIRST, "leader", "older");
    change(job, SECOND_MEMBER, "leader", NULL);
    sim_run(job->sim, SECOND);
    start(job, SERVER, "");
    SIM_AWAIT(job->sim, 30 * SECOND, holds(job, "colour", "red"));
    await_answers(job, FIRST);
    SIM_CHECK(job->sim, holds(job, "leader", NULL));
    job_free(job);
}

static void a_change_older_than_the_server_s_memory_is_refused(void **state)
{
    (void)state;
    struct job *job = start_all(1, true);
    cut_off(job, true);
    begin_change(job, FIRST, "leader", "older");
    outlast_association(job);
    change(job, SECOND_MEMBER, "leader", NULL);
    for (int count = 0; count < TOMBSTONES_MAX; count++) {
        char name[16];
        snprintf(name, sizeof name, "%d", count);
        oob_withdraw(job->ranks[SECOND_MEMBER]->oob, name, NULL);
        if (count % 1024 == 1023)
            await_answers(job, SECOND_MEMBER);
    }
    assert_int_equal(job->ranks[SERVER]->oob->kvs->directory.tombstone_count, TOMBSTONES_MAX);
    cut_off(job, false);
    assert_int_equal(await_answers(job, FIRST), RH_LIMIT);
    SIM_CHECK(job->sim, holds(job, "leader", NULL));
    change(job, FIRST, "leader", "newest");
    SIM_CHECK(job->sim, holds(job, "leader", "newest"));
    job_free(job);
}

static void a_server_remembers_only_so_many_absent_authors(void **state)
{
    (void)state;
    struct job *job = start_all(1, true);
    struct oob *server = job->ranks[SERVER]->oob;
    begin_change(job, FIRST, "leader", "older");
    SIM_AWAIT(job->sim, SECOND, holds(job, "leader", "older"));
    cut_off(job, true);
    sim_reset(job->hosts[FIRST], 100);
    change(job, SECOND_MEMBER, "leader", "newer");
    oob_leave(job->ranks[SECOND_MEMBER]->oob, NEVER);
    outlast_association(job);
    assert_int_equal(server->kvs->directory.members.count, 1);

    Record__Member lost = RECORD__MEMBER__INIT;
    lost.last_answered = 1;
    uint8_t bytes[16];
    ProtobufCBinaryData packed = {record__member__pack(&lost, bytes), bytes};
    uint64_t revision = server->kvs->directory.revision + 1;
    for (uint64_t count = 1; count <= ABSENT_MEMBERS_MAX; count++)
        store_report(server->server->store,
                     &(struct store_write){record_key(RECORD_MEMBER, "", count).text, &packed}, revision);
    store_settle(server->server->store, revision);
    SIM_AWAIT(job->sim, SECOND, server->kvs->directory.members.count == ABSENT_MEMBERS_MAX);
    cut_off(job, false);
    assert_int_equal(await_answers(job, FIRST), RH_LIMIT);
    SIM_CHECK(job->sim, holds(job, "leader", "newer"));
    job_free(job);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_full_server_says_so_and_keeps_the_old_value),
        cmocka_unit_test(a_change_that_is_sent_again_undoes_no_newer_one),
        cmocka_unit_test(a_delayed_change_that_is_the_newest_takes_effect_once),
        cmocka_unit_test(a_server_that_was_suspended_keeps_the_newer_change),
        cmocka_unit_test(a_member_whose_clock_stood_still_loses_no_change),
        cmocka_unit_test(a_restarted_server_gets_back_only_what_was_in_force),
        cmocka_unit_test(a_change_older_than_the_server_s_memory_is_refused),
        cmocka_unit_test(a_server_remembers_only_so_many_absent_authors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
