#include "scene.h"

#include "dataplane/core/endpoint.h"

static struct task *start(struct scene *scene, enum task_kind kind, int rank, int peer, unsigned flags)
{
    struct task task = {.kind = kind, .rank = rank, .peer = peer, .length = 64, .flags = flags};
    task.mask = RH_EXACT_TAG;
    return traffic_start(scene->run, task);
}

struct dataplane *scene_plane(const struct scene *scene, int rank)
{
    return &scene->run->ranks[rank].node->dp;
}

struct scene scene_set(uint64_t seed)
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
    const struct endpoint *endpoint = endpoint_find(scene_plane(&scene, ROGUE), VICTIM);
    scene.rail = endpoint->rails.primary->id;
    scene.sequence = endpoint->rails.next_sent;
    traffic_part(scene.run, VICTIM, ROGUE);
    return scene;
}

void scene_inject(struct scene *scene, struct frame frame, const uint64_t rest[3])
{
    static const uint8_t zeros[FRAME_EAGER_MAX];
    uint8_t header[FRAME_HEADER_MAX];
    uint8_t kind = frame.kind;
    frame.kind = kind < FRAME_KINDS ? kind : FRAME_PING;
    frame.sequence += scene->sequence;
    scene->sequence += frame_is_ordered(&frame);
    size_t size = (size_t)(frame_encode(&frame, header) - header);
    header[0] = kind;
    size_t length = MIN((size_t)frame.iov_size + frame.length, sizeof zeros);
    size_t given = rest ? MIN(length, 3 * sizeof *rest) : 0;
    struct iovec pieces[] = {{header, size}, {(void *)rest, given}, {(void *)zeros, length - given}};
    struct link *link = endpoint_find(scene_plane(scene, ROGUE), VICTIM)->rails.primary->link;
    sim_trace(scene->run->sim, "the rogue sends a frame of kind %d", kind);
    link->kind->write(link, pieces, COUNT_OF(pieces));
    sim_run(scene->run->sim, 20 * MILLISECOND);
}

uint64_t task_id(const struct task *task)
{
    return (uintptr_t)task->handle;
}

void scene_check_bystander(struct scene *scene)
{
    struct task *put = start(scene, TASK_PUT, BYSTANDER, VICTIM, 0);
    SIM_AWAIT(scene->run->sim, SECOND, put->done);
}

uint64_t scene_number(const struct scene *scene, uint64_t choice)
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
                               task_id(scene->receive),
                               task_id(scene->send),
                               task_id(scene->get)};
    return fields[choice % COUNT_OF(fields)];
}
