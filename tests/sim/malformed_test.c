/* A peer that holds the key but breaks the protocol is dropped, and harms nobody else. Rank 1 plays it, by
 * writing to its rail behind the back of its own data plane. */
#include "traffic.h"

#include "dataplane/endpoint.h"

#include <string.h>

enum { VICTIM, ROGUE, BYSTANDER };
enum { PAYLOAD_MAX = 512, NOISE_FRAMES = 6 };

/* What the victim has under way with the rogue when the frames come. */
struct scene {
    struct traffic_run *run;
    struct task *receive;
    struct task *send; /* announced */
    struct task *get;
    struct task *region; /* a put of the rogue's, whose region is still there */
    uint64_t rail;
    uint32_t sequence;
};

static struct task *start(struct scene *scene, enum task_kind kind, int rank, int peer, unsigned flags)
{
    struct task task = {.kind = kind, .rank = rank, .peer = peer, .length = 64, .flags = flags};
    task.mask = RH_EXACT_TAG;
    return traffic_start(scene->run, task);
}

static struct dataplane *plane(const struct scene *scene, int rank)
{
    return &scene->run->ranks[rank].node->dp;
}

static struct scene set_scene(uint64_t seed)
{
    struct scene scene = {.run = traffic_new(seed, 3, 1, "")};
    struct sim *sim = scene.run->sim;
    scene.run->ranks[ROGUE].node->window = 1 << 20;
    scene.region = start(&scene, TASK_PUT, ROGUE, VICTIM, 0);
    SIM_AWAIT(sim, SECOND, scene.region->done);
    sim_run(sim, 100 * MILLISECOND);
    member_stop(scene.run->job->ranks[ROGUE], true);
    scene.receive = start(&scene, TASK_RECEIVE, VICTIM, ROGUE, 0);
    scene.send = start(&scene, TASK_SEND, VICTIM, ROGUE, RH_MATCHED);
    scene.get = start(&scene, TASK_GET, VICTIM, ROGUE, 0);
    const struct endpoint *endpoint = endpoint_find(plane(&scene, ROGUE), VICTIM);
    scene.rail = endpoint->lead->id;
    scene.sequence = endpoint->next_sent;
    traffic_part(scene.run, VICTIM, ROGUE);
    return scene;
}

/* The shape and the payload are the start of `rest`, and then zeros. */
static void inject(struct scene *scene, struct frame frame, const uint64_t rest[3])
{
    static const uint8_t zeros[FRAME_EAGER_MAX];
    uint8_t header[FRAME_HEADER_MAX];
    uint8_t kind = frame.kind;
    frame.kind = kind < FRAME_KINDS ? kind : FRAME_PING;
    frame.sequence += scene->sequence;
    scene->sequence += frame_is_ordered(&frame);
    size_t size = (size_t)(frame_encode(&frame, header) - header);
    header[0] = kind;
    size_t length = MIN((size_t)frame.shape + frame.length, sizeof zeros);
    size_t given = rest ? MIN(length, 3 * sizeof *rest) : 0;
    struct iovec pieces[] = {{header, size}, {(void *)rest, given}, {(void *)zeros, length - given}};
    struct link *link = endpoint_find(plane(scene, ROGUE), VICTIM)->lead->link;
    sim_trace(scene->run->sim, "the rogue sends a frame of kind %d", kind);
    link->kind->write(link, pieces, COUNT_OF(pieces));
    sim_run(scene->run->sim, 20 * MILLISECOND);
}

static uint64_t id_of(const struct task *task)
{
    return (uintptr_t)task->handle;
}

static void check_bystander(struct scene *scene)
{
    struct task *put = start(scene, TASK_PUT, BYSTANDER, VICTIM, 0);
    SIM_AWAIT(scene->run->sim, SECOND, put->done);
}

struct offence {
    const char *complaint;
    struct frame frame;
    uint64_t shape[3];
};

/* False past the last. */
static bool find_offence(const struct scene *scene, size_t index, struct offence *offence)
{
    uint64_t token = scene->region->number;
    const struct offence offences[] = {
        {"a malformed frame", {.kind = 0}, {0}},
        {"a malformed frame", {.kind = FRAME_KINDS}, {0}},
        {"a malformed frame", {.kind = FRAME_MESSAGE, .length = FRAME_EAGER_MAX + 1}, {0}},
        {"a malformed frame", {.kind = FRAME_MESSAGE, .flags = FRAME_BULK}, {0}},
        {"a malformed frame", {.kind = FRAME_ACK, .length = 1}, {0}},
        {"a malformed frame", {.kind = FRAME_PUT, .shape = FRAME_SHAPE_MAX + 1}, {0}},
        {"out of order", {.kind = FRAME_FLUSH, .sequence = 1}, {0}},
        {"out of order", {.kind = FRAME_FLUSH, .sequence = UINT32_MAX}, {0}},
        {"more than its credit",
         {.kind = FRAME_ANNOUNCE, .id = 1, .tag = 1, .length = 65400, .total = 65400},
         {0}},
        {"credit that it never had", {.kind = FRAME_SURPLUS, .total = 1}, {0}},
        {"malformed announcement", {.kind = FRAME_ANNOUNCE, .id = 0}, {0}},
        {"malformed announcement", {.kind = FRAME_ANNOUNCE, .id = 1, .length = 2, .total = 1}, {0}},
        {"fits no announcement", {.kind = FRAME_CLEAR, .id = id_of(scene->get)}, {0}},
        {"fits no announcement", {.kind = FRAME_CLEAR, .id = id_of(scene->send), .total = 65}, {0}},
        {"fits no announcement", {.kind = FRAME_REPLY, .id = id_of(scene->send)}, {0}},
        {"nothing had asked for", {.kind = FRAME_DATA, .id = id_of(scene->receive), .length = 1}, {0}},
        {"nothing had asked for", {.kind = FRAME_DATA, .id = id_of(scene->send), .length = 1}, {0}},
        {"nothing had asked for", {.kind = FRAME_DATA, .id = id_of(scene->get), .length = 65}, {0}},
        {"nothing had asked for",
         {.kind = FRAME_DATA, .id = id_of(scene->get), .length = 2, .position = 63},
         {0}},
        {"nothing had asked for",
         {.kind = FRAME_DATA, .id = id_of(scene->get), .length = 2, .position = UINT64_MAX},
         {0}},
        {"a reply to nothing", {.kind = FRAME_REPLY, .id = 12345}, {0}},
        {"an unknown refusal", {.kind = FRAME_REPLY, .word = REFUSAL_KINDS}, {0}},
        {"does not fit its request", {.kind = FRAME_REPLY, .id = id_of(scene->get), .total = 64}, {0}},
        {"does not fit its request", {.kind = FRAME_REPLY, .id = id_of(scene->receive), .word = 1}, {0}},
        {"stated reach", {.kind = FRAME_PUT, .token = token, .reach = 64, .offset = 60, .length = 5}, {0}},
        {"stated reach",
         {.kind = FRAME_PUT, .token = token, .reach = 64, .offset = UINT64_MAX, .length = 2},
         {0}},
        {"stated reach", {.kind = FRAME_PUT, .token = token, .reach = 64, .shape = 16, .length = 8}, {60, 8}},
        {"stated reach", {.kind = FRAME_PUT, .token = token, .reach = 64, .shape = 16, .length = 8}, {0, 4}},
        {"stated reach",
         {.kind = FRAME_GET, .flags = FRAME_STRIDED, .token = token, .reach = 64, .shape = 24, .total = 3},
         {1, (uint64_t)1 << 63, 0}},
        {"stated reach", {.kind = FRAME_GET, .token = token, .reach = 64, .total = 65}, {0}},
        {"an unknown atomic", {.kind = FRAME_ATOMIC, .token = token, .word = 2 << 8}, {0}},
        {"an unknown atomic", {.kind = FRAME_ATOMIC, .token = token, .word = 8 << 8 | 99}, {0}},
        {"never sent", {.kind = FRAME_ACK, .id = scene->rail, .total = 99}, {0}},
        {"impossible final count", {.kind = FRAME_REPORT, .id = scene->rail, .total = 99}, {0}},
        {"impossible final count", {.kind = FRAME_REPORT, .id = scene->rail, .total = 0}, {0}},
        {"before its count", {.kind = FRAME_FORGET, .id = scene->rail}, {0}},
    };
    if (index < COUNT_OF(offences))
        *offence = offences[index];
    return index < COUNT_OF(offences);
}

static void each_offence_is_named_and_fails_only_that_peer(void **state)
{
    (void)state;
    for (size_t index = 0, more = 1; more; index++) {
        struct scene scene = set_scene(1);
        struct traffic_run *run = scene.run;
        struct offence offence;
        more = find_offence(&scene, index, &offence);
        if (more) {
            rh_error why;
            run->has_rogue = true;

            inject(&scene, offence.frame, offence.shape);
            SIM_CHECK(run->sim, dataplane_peer_status(plane(&scene, VICTIM), ROGUE, &why) == RH_PROTOCOL);
            SIM_CHECK(run->sim, strstr(why.message, offence.complaint));
            SIM_CHECK(run->sim, scene.receive->status == RH_PROTOCOL && scene.send->status == RH_PROTOCOL &&
                                    scene.get->status == RH_PROTOCOL);
            check_bystander(&scene);
            traffic_audit(run);
        }
        traffic_free(run);
    }
}

/* Numbers that mean something to the victim get further than random ones. */
static uint64_t pick_field(struct scene *scene)
{
    const uint64_t fields[] = {0,
                               0,
                               1,
                               8,
                               63,
                               64,
                               65,
                               UINT64_MAX,
                               (uint64_t)1 << 63,
                               scene->rail,
                               scene->region->number,
                               id_of(scene->receive),
                               id_of(scene->send),
                               id_of(scene->get)};
    return fields[sim_random(scene->run->sim, COUNT_OF(fields))];
}

static void noise(uint64_t seed)
{
    struct scene scene = set_scene(seed);
    struct sim *sim = scene.run->sim;
    struct node *victim = scene.run->ranks[VICTIM].node;
    victim->heed = NULL; /* a rogue may complete operations with any bytes that it likes */
    for (int i = 0; i < NOISE_FRAMES && dataplane_peer_status(&victim->dp, ROGUE, NULL) == RH_OK; i++) {
        struct frame frame = {.kind = (uint8_t)(1 + sim_random(sim, FRAME_KINDS - 1))};
        for (size_t field = 0; field < FRAME_FIELDS; field++)
            frame.fields[field] = pick_field(&scene);
        bool is_access = frame.kind == FRAME_PUT || frame.kind == FRAME_GET;
        bool has_payload =
            frame.kind <= FRAME_PUT && frame.kind != FRAME_CLEAR && frame.kind != FRAME_WITHDRAW;
        frame.flags = (uint8_t)(2 * sim_random(sim, 8));
        frame.token = sim_random(sim, 4) ? scene.region->number : frame.token;
        frame.word = (uint32_t)(sim_random(sim, 8) | (frame.kind == FRAME_ATOMIC ? 8 << 8 : 0));
        frame.shape = (uint16_t)(is_access ? 8 * sim_random(sim, 4) : 0);
        frame.length = has_payload ? (uint32_t)(pick_field(&scene) % PAYLOAD_MAX) : 0;
        inject(&scene, frame, (uint64_t[]){pick_field(&scene), pick_field(&scene), pick_field(&scene)});
        traffic_check_bounds(scene.run, victim);
    }
    check_bystander(&scene);
    traffic_free(scene.run);
}

static void random_frames_harm_nobody_else(void **state)
{
    (void)state;
    sim_for_seeds(500, noise);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_offence_is_named_and_fails_only_that_peer),
        cmocka_unit_test(random_frames_harm_nobody_else),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
