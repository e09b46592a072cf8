/* A peer that breaks the protocol is dropped, and harms nobody else. */
#include "scene.h"

#include "dataplane/core/operation.h"
#include "dataplane/rx.h"

#include <string.h>

enum { PAYLOAD_MAX = 512, NOISE_FRAMES = 6 };

struct offence {
    const char *complaint;
    struct frame frame;
    uint64_t remote_iov[3];
};

/* False past the last. */
static bool find_offence(const struct scene *scene, size_t index, struct offence *offence)
{
    uint64_t rkey = scene->region->number;
    const struct offence offences[] = {
        {"a malformed frame", {.kind = 0}, {0}},
        {"a malformed frame", {.kind = FRAME_KINDS}, {0}},
        {"a malformed frame", {.kind = FRAME_MESSAGE, .length = FRAME_EAGER_MAX + 1}, {0}},
        {"a malformed frame", {.kind = FRAME_MESSAGE, .flags = FRAME_BULK}, {0}},
        {"a malformed frame", {.kind = FRAME_ACK, .length = 1}, {0}},
        {"a malformed frame", {.kind = FRAME_PUT, .iov_size = FRAME_IOV_MAX + 1}, {0}},
        {"out of order", {.kind = FRAME_FLUSH, .sequence = 1}, {0}},
        {"out of order", {.kind = FRAME_FLUSH, .sequence = UINT32_MAX}, {0}},
        {"more than its credit",
         {.kind = FRAME_RTS, .id = 1, .tag = 1, .length = 65400, .total = 65400},
         {0}},
        {"credit that it never had", {.kind = FRAME_CREDIT_RETURN, .total = 1}, {0}},
        {"malformed RTS", {.kind = FRAME_RTS, .id = 0}, {0}},
        {"malformed RTS",
         {.kind = FRAME_RTS, .flags = FRAME_OVERDRAFT, .id = 1, .length = 257, .total = 257},
         {0}},
        {"malformed RTS", {.kind = FRAME_RTS, .id = 1, .length = 2, .total = 1}, {0}},
        {"fits no RTS", {.kind = FRAME_CTS, .id = task_id(scene->get)}, {0}},
        {"fits no RTS", {.kind = FRAME_CTS, .id = task_id(scene->send), .total = 65}, {0}},
        {"fits no RTS", {.kind = FRAME_REPLY, .id = task_id(scene->send)}, {0}},
        {"nothing had asked for", {.kind = FRAME_DATA, .id = task_id(scene->receive), .length = 1}, {0}},
        {"nothing had asked for", {.kind = FRAME_DATA, .id = task_id(scene->send), .length = 1}, {0}},
        {"nothing had asked for", {.kind = FRAME_DATA, .id = task_id(scene->get), .length = 65}, {0}},
        {"nothing had asked for",
         {.kind = FRAME_DATA, .id = task_id(scene->get), .length = 2, .position = 63},
         {0}},
        {"nothing had asked for",
         {.kind = FRAME_DATA, .id = task_id(scene->get), .length = 2, .position = UINT64_MAX},
         {0}},
        {"a reply to nothing", {.kind = FRAME_REPLY, .id = 12345}, {0}},
        {"an unknown refusal", {.kind = FRAME_REPLY, .word = REFUSAL_KINDS}, {0}},
        {"an unknown refusal", {.kind = FRAME_GOODBYE, .word = REFUSAL_KINDS}, {0}},
        {"does not fit its request", {.kind = FRAME_REPLY, .id = task_id(scene->get), .total = 64}, {0}},
        {"does not fit its request", {.kind = FRAME_REPLY, .id = task_id(scene->receive), .word = 1}, {0}},
        {"stated reach", {.kind = FRAME_PUT, .rkey = rkey, .end_offset = 64, .offset = 60, .length = 5}, {0}},
        {"stated reach",
         {.kind = FRAME_PUT, .rkey = rkey, .end_offset = 64, .offset = UINT64_MAX, .length = 2},
         {0}},
        {"stated reach",
         {.kind = FRAME_PUT, .rkey = rkey, .end_offset = 64, .iov_size = 16, .length = 8},
         {60, 8}},
        {"stated reach",
         {.kind = FRAME_PUT, .rkey = rkey, .end_offset = 64, .iov_size = 16, .length = 8},
         {0, 4}},
        {"stated reach",
         {.kind = FRAME_GET,
          .flags = FRAME_STRIDED,
          .rkey = rkey,
          .end_offset = 64,
          .iov_size = 24,
          .total = 3},
         {1, (uint64_t)1 << 63, 0}},
        {"stated reach", {.kind = FRAME_GET, .rkey = rkey, .end_offset = 64, .total = 65}, {0}},
        {"an unknown atomic", {.kind = FRAME_ATOMIC, .rkey = rkey, .word = 2 << 8}, {0}},
        {"an unknown atomic", {.kind = FRAME_ATOMIC, .rkey = rkey, .word = 8 << 8 | 99}, {0}},
        {"never sent", {.kind = FRAME_ACK, .id = scene->rail, .total = 99}, {0}},
        {"impossible final count", {.kind = FRAME_RAIL_FIN, .id = scene->rail, .total = 99}, {0}},
        {"impossible final count", {.kind = FRAME_RAIL_FIN, .id = scene->rail, .total = 0}, {0}},
        {"before its count", {.kind = FRAME_RAIL_FIN_ACK, .id = scene->rail}, {0}},
    };
    if (index < COUNT_OF(offences))
        *offence = offences[index];
    return index < COUNT_OF(offences);
}

static void each_offence_is_named_and_fails_only_that_peer(void **state)
{
    (void)state;
    for (size_t index = 0, more = 1; more; index++) {
        struct scene scene = scene_set(1);
        struct traffic_run *run = scene.run;
        struct offence offence;
        more = find_offence(&scene, index, &offence);
        if (more) {
            rh_error why;
            run->has_rogue = true;

            scene_inject(&scene, offence.frame, offence.remote_iov);
            SIM_CHECK(run->sim,
                      dataplane_peer_status(scene_plane(&scene, VICTIM), ROGUE, &why) == RH_PROTOCOL);
            SIM_CHECK(run->sim, strstr(why.message, offence.complaint));
            SIM_CHECK(run->sim, scene.receive->status == RH_PROTOCOL && scene.send->status == RH_PROTOCOL &&
                                    scene.get->status == RH_PROTOCOL);
            scene_check_bystander(&scene);
            traffic_audit(run);
        }
        traffic_free(run);
    }
}

static uint64_t pick_field(struct scene *scene)
{
    return scene_number(scene, sim_random(scene->run->sim, UINT32_MAX));
}

static void noise(uint64_t seed)
{
    struct scene scene = scene_set(seed);
    struct sim *sim = scene.run->sim;
    struct node *victim = scene.run->ranks[VICTIM].node;
    victim->heed = NULL; /* a rogue may complete operations with any bytes that it likes */
    for (int i = 0; i < NOISE_FRAMES && dataplane_peer_status(&victim->dp, ROGUE, NULL) == RH_OK; i++) {
        struct frame frame = {.kind = (uint8_t)(1 + sim_random(sim, FRAME_KINDS - 1))};
        for (size_t field = 0; field < FRAME_FIELDS; field++)
            frame.fields[field] = pick_field(&scene);
        bool is_access = frame.kind == FRAME_PUT || frame.kind == FRAME_GET;
        bool has_payload = frame.kind <= FRAME_PUT && frame.kind != FRAME_CTS && frame.kind != FRAME_WITHDRAW;
        frame.flags = (uint8_t)(2 * sim_random(sim, 8));
        frame.rkey = sim_random(sim, 4) ? scene.region->number : frame.rkey;
        frame.word = (uint32_t)(sim_random(sim, 8) | (frame.kind == FRAME_ATOMIC ? 8 << 8 : 0));
        frame.iov_size = (uint16_t)(is_access ? 8 * sim_random(sim, 4) : 0);
        frame.length = has_payload ? (uint32_t)(pick_field(&scene) % PAYLOAD_MAX) : 0;
        scene_inject(&scene, frame, (uint64_t[]){pick_field(&scene), pick_field(&scene), pick_field(&scene)});
        traffic_check_bounds(scene.run, victim);
    }
    scene_check_bystander(&scene);
    traffic_free(scene.run);
}

static void random_frames_harm_nobody_else(void **state)
{
    (void)state;
    sim_for_seeds(500, noise);
}

static void write_as_rogue(struct scene *scene, uint8_t *bytes, size_t length)
{
    struct link *link = endpoint_find(scene_plane(scene, ROGUE), VICTIM)->rails.primary->link;
    assert_int_equal(link->kind->write(link, &(struct iovec){bytes, length}, 1), length);
}

static void empty_data_does_not_complete_a_receive_whose_message_is_landing(void **state)
{
    (void)state;
    struct scene scene = scene_set(1);
    struct endpoint *endpoint = endpoint_find(scene_plane(&scene, VICTIM), ROGUE);
    uint8_t start[FRAME_HEADER_MAX];
    struct frame message = {.kind = FRAME_MESSAGE, .length = 20000, .sequence = scene.sequence};
    write_as_rogue(&scene, start, (size_t)(frame_encode(&message, start) - start));
    sim_run(scene.run->sim, MILLISECOND);
    assert_int_equal(operation_find(endpoint, task_id(scene.receive))->state, REQUEST_MOVING);

    struct rx_frame on_another_rail = {.frame = {.kind = FRAME_DATA, .id = task_id(scene.receive)}};
    assert_false(rx_begin_data(endpoint, &on_another_rail));
    traffic_free(scene.run);
}

static void a_peer_that_asks_and_never_acknowledges_is_given_up(void **state)
{
    (void)state;
    enum { BATCH = 1024 };
    static uint8_t bytes[BATCH * FRAME_HEADER_MAX];
    struct scene scene = scene_set(1);
    struct dataplane *victim = scene_plane(&scene, VICTIM);
    scene.run->has_rogue = true;
    scene.run->ranks[VICTIM].node->heed = NULL;
    rh_error why;
    while (dataplane_peer_status(victim, ROGUE, &why) == RH_OK) {
        uint8_t *end = bytes;
        for (int i = 0; i < BATCH; i++)
            end = frame_encode(&(struct frame){.kind = FRAME_FLUSH, .sequence = scene.sequence++, .id = 1},
                               end);
        write_as_rogue(&scene, bytes, (size_t)(end - bytes));
        sim_run(scene.run->sim, MILLISECOND);
        assert_true(victim->kept < 97 << 20);
    }
    assert_non_null(strstr(why.message, "acknowledged none of the answers"));
    traffic_free(scene.run);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_offence_is_named_and_fails_only_that_peer),
        cmocka_unit_test(random_frames_harm_nobody_else),
        cmocka_unit_test(empty_data_does_not_complete_a_receive_whose_message_is_landing),
        cmocka_unit_test(a_peer_that_asks_and_never_acknowledges_is_given_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
