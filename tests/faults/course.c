#include "course.h"

#include "base/clock.h"

#include <fcntl.h>
#include <railhead.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PATIENCE_MS = 60000, SMALL = 100, EAGER = 40000, LARGE = 300000, TAG = 7 };

#define OLD_KEY "a key for the faults\n"
#define NEW_KEY "another key for the faults\n"

static char key_file[64], uri_file[64]; /* as settings */
static rh_context *rank[2];
static rh_peer partner[2]; /* on whom each depends */
static rh_key key;
static rh_error failure;
static unsigned char source[LARGE], sink[LARGE], region[LARGE];

static void must(bool condition, const char *complaint)
{
    if (condition)
        return;
    fprintf(stderr, "%s\n", complaint);
    _exit(EXIT_FAILURE);
}

static bool ok(rh_status status)
{
    if (status != RH_OK && failure.status == RH_OK)
        failure.status = status;
    return status == RH_OK;
}

/* One context may have failed while the other waits for it. */
static bool may_go_on(nanos since, const char *awaited)
{
    must(clock_now() - since < PATIENCE_MS * MILLISECOND, awaited);
    return ok(rh_peer_status(rank[0], partner[0], &failure)) &&
           ok(rh_peer_status(rank[1], partner[1], &failure));
}

/* Both operations end, or one fails. */
static bool complete(rh_request *of_rank_0, rh_request *of_rank_1)
{
    rh_request *requests[] = {of_rank_0, of_rank_1};
    nanos since = clock_now();
    for (int turn = 0; requests[0] || requests[1]; turn = !turn) {
        rh_result result;
        if (!requests[turn])
            continue;
        if (rh_wait(rank[turn], requests[turn], 1, &result) != RH_TIMEOUT)
            requests[turn] = NULL;
        if (requests[turn] ? !may_go_on(since, result.message) : !ok(result.status))
            return false;
    }
    return true;
}

static bool arrived(unsigned char *bytes, size_t length)
{
    must(memcmp(bytes, source, length) == 0, "an operation succeeded with the wrong bytes");
    memset(bytes, 0, length);
    return true;
}

static void drop_line(void *user, rh_log_level level, const char *line)
{
    (void)user;
    (void)level;
    if (getenv("FAULT_LOG"))
        fprintf(stderr, "%s\n", line);
}

static bool open_rank(int number, const char *yaml)
{
    const char *settings[] = {number ? "rank=1" : "rank=0",
                              "size=2",
                              "job=faults",
                              key_file,
                              uri_file,
                              "network.include=lo",
                              "data.eager_limit=64KiB",
                              "data.fragment_size=128KiB",
                              "data.spin=0",
                              "timeouts.start=10m",
                              "timeouts.peer=10m",
                              NULL};
    rh_options options = {RH_NO_ENVIRONMENT | RH_NO_LAUNCHER, settings, yaml, .log = drop_line};
    return ok(rh_open(&options, &rank[number], &failure));
}

static bool join(void)
{
    rh_request *joined[2];
    return ok(rh_join(rank[0], rh_uri(rank[0]), &joined[0])) &&
           ok(rh_join(rank[1], rh_uri(rank[0]), &joined[1])) && complete(joined[0], joined[1]);
}

static bool fence(void)
{
    bool passed[2] = {false, false};
    nanos since = clock_now();
    for (int turn = 0; !passed[0] || !passed[1]; turn = !turn) {
        rh_error why;
        rh_status status = passed[turn] ? RH_OK : rh_fence(rank[turn], 1, &why);
        passed[turn] = status == RH_OK;
        if (status == RH_TIMEOUT ? !may_go_on(since, why.message) : !ok(status))
            return false;
    }
    return true;
}

static bool look_up(const char *name, void *value, size_t length)
{
    rh_layout buffer = rh_buffer(value, length);
    rh_request *found;
    return ok(rh_watch(rank[0], 1, name, 0, &buffer, NULL, &found)) && complete(found, NULL);
}

/* One value comes with the fence, and one is asked for. */
static bool share_values(void)
{
    rh_region *offered;
    if (!ok(rh_region_create(rank[1], region, sizeof region, RH_READ | RH_WRITE, &offered)))
        return false;
    rh_key own = rh_region_key(offered);
    return ok(rh_publish(rank[1], "key", &own, sizeof own)) && fence() && look_up("key", &key, sizeof key) &&
           ok(rh_publish(rank[1], "late", source, SMALL)) && look_up("late", sink, SMALL) &&
           arrived(sink, SMALL) && ok(rh_withdraw(rank[1], "late"));
}

static bool send_expected(size_t length)
{
    rh_request *sent;
    rh_request *received;
    return ok(rh_recv(rank[1], 0, TAG, RH_EXACT_TAG, sink, length, &received)) &&
           ok(rh_send(rank[0], 1, TAG, source, length, &sent)) && complete(sent, received) &&
           arrived(sink, length);
}

static bool send_unexpected(size_t length)
{
    rh_request *sent;
    rh_request *received;
    return ok(rh_send(rank[0], 1, TAG + 1, source, length, &sent)) && send_expected(0) &&
           ok(rh_recv(rank[1], RH_ANY_PEER, TAG + 1, RH_EXACT_TAG, sink, length, &received)) &&
           complete(sent, received) && arrived(sink, length);
}

static bool send_to_self(void)
{
    rh_request *received;
    return ok(rh_send(rank[0], 0, TAG, source, SMALL, NULL)) &&
           ok(rh_recv(rank[0], 0, TAG, RH_EXACT_TAG, sink, SMALL, &received)) && complete(received, NULL) &&
           arrived(sink, SMALL);
}

static bool put_and_get(size_t length)
{
    struct iovec halves[] = {{sink, length / 2}, {sink + length / 2, length / 2}};
    rh_extent extents[] = {{0, length / 4}, {length / 4, length - length / 4}};
    rh_layout buffer = rh_iovec(halves, 2);
    rh_remote remote = rh_remote_extents(key, extents, 2);
    rh_request *request;
    return ok(rh_put(rank[0], 1, key, 0, source, length, &request)) && complete(request, NULL) &&
           ok(rh_get_with(rank[0], 1, &remote, &buffer, NULL, &request)) && complete(request, NULL) &&
           arrived(sink, length);
}

static bool add_to_word(void)
{
    static uint32_t old;
    rh_update update = {RH_ADD, sizeof old, .operand = 1, .fetched = &old};
    size_t aligned = -(uintptr_t)region % sizeof old;
    rh_request *request;
    return ok(rh_atomic(rank[0], 1, key, aligned, &update, NULL, &request)) && complete(request, NULL);
}

static bool send_control(void)
{
    rh_layout data = rh_buffer(source, LARGE);
    rh_layout buffer = rh_buffer(sink, LARGE);
    rh_request *sent;
    rh_request *received;
    return ok(rh_control_send(rank[0], 1, TAG, &data, NULL, &sent)) &&
           ok(rh_control_recv(rank[1], 0, TAG, RH_EXACT_TAG, &buffer, NULL, &received)) &&
           complete(sent, received) && arrived(sink, LARGE);
}

static void count_message(rh_context *rh, const rh_message *message, void *count)
{
    (void)rh;
    must(message->length == SMALL && memcmp(message->data, source, SMALL) == 0, "a handler saw wrong bytes");
    ++*(int *)count;
}

static bool send_fragment_to_handler(void)
{
    static int handled;
    rh_op op = {0};
    rh_fragment *fragment;
    void *data;
    handled = 0;
    if (!ok(rh_handler_set(rank[1], TAG + 2, count_message, &handled)) ||
        !ok(rh_queue_create(rank[0], &op.queue)) || !ok(rh_fragment_take(rank[0], &fragment, &data)))
        return false;
    memcpy(data, source, SMALL);
    if (!ok(rh_fragment_send(rank[0], 1, TAG + 2, fragment, SMALL, &op, NULL)))
        return false;
    for (nanos since = clock_now(); !handled; rh_poll(rank[1], 1))
        if (!may_go_on(since, "the handler was never called"))
            return false;
    return true;
}

static bool look_inside(void)
{
    char *text = NULL;
    rh_peer_info *peers = NULL;
    size_t count;
    bool seen = ok(rh_dump(rank[0], RH_ALL_PEERS, &text)) &&
                ok(rh_peer_list(rank[0], RH_ALL_PEERS, &peers, &count)) &&
                ok(rh_descriptor(rank[0]) < 0 ? RH_SYSTEM : RH_OK);
    free(text);
    free(peers);
    return seen;
}

/* Each rank adds half of the source to the other's zeros. */
static bool reduce(rh_team *const teams[2], size_t length, unsigned flags)
{
    const rh_op op = {.flags = flags};
    unsigned char *buffers[] = {sink, region};
    rh_request *requests[2];
    for (int i = 0; i < 2; i++) {
        memcpy(buffers[i], source, length);
        memset(buffers[i] + (size_t)i * (length / 2), 0, length / 2);
        if (!ok(rh_allreduce(rank[i], teams[i], buffers[i], buffers[i], length, RH_UINT8, RH_SUM, &op,
                             &requests[i])))
            return false;
    }
    return complete(requests[0], requests[1]) && arrived(sink, length) && arrived(region, length);
}

static bool use_teams(void)
{
    static rh_team *parts[2], *survivors[2];
    rh_team *whole;
    rh_request *requests[2];
    for (int i = 0; i < 2; i++)
        if (!ok(rh_team_of_job(rank[i], &whole)) ||
            !ok(rh_team_split(rank[i], whole, 0, -i, &parts[i], NULL, &requests[i])))
            return false;
    if (!complete(requests[0], requests[1]) || !reduce(parts, SMALL, 0) || !reduce(parts, LARGE, RH_UNIFORM))
        return false;
    for (int i = 0; i < 2; i++)
        if (!ok(rh_team_shrink(rank[i], parts[i], &survivors[i], NULL, &requests[i])))
            return false;
    return complete(requests[0], requests[1]) && ok(rh_team_destroy(rank[0], parts[0])) &&
           reduce(survivors, SMALL, 0);
}

static bool exchange(void)
{
    const size_t lengths[] = {SMALL, EAGER, LARGE};
    for (size_t i = 0; i < sizeof lengths / sizeof *lengths; i++)
        if (!send_expected(lengths[i]) || !send_unexpected(lengths[i]) || !put_and_get(lengths[i]))
            return false;
    return send_to_self() && add_to_word() && send_control() && send_fragment_to_handler() && use_teams() &&
           look_inside();
}

/* Every connection is made again, and the next message needs a new rail. */
static bool change_keys(void)
{
    const char *const stages[] = {NEW_KEY OLD_KEY, NEW_KEY};
    for (int i = 0; i < 4; i++)
        if (!ok(rh_job_keys_set(rank[i % 2], stages[i / 2], &failure)))
            return false;
    return send_expected(SMALL) && fence();
}

static bool finalize(int number, bool sound)
{
    rh_error why;
    if (!rank[number])
        return false;
    nanos since = clock_now();
    rh_status status = rh_finalize(rank[number], sound ? PATIENCE_MS : 0, &why);
    must(clock_now() - since < PATIENCE_MS * MILLISECOND, "finalize used up its time");
    rank[number] = NULL;
    return ok(status) && sound;
}

/* Rank 0's place goes to a process from outside the job, which knows rank 1 only by its URI. */
static bool meet_stranger(const char *yaml)
{
    const char *job_key = "key=" NEW_KEY;
    const char *settings[] = {"job=stranger", job_key, "network.include=lo", "timeouts.peer=10m", NULL};
    rh_options options = {RH_NO_ENVIRONMENT | RH_NO_JOB, settings, yaml, .log = drop_line};
    rh_peer peer;
    rh_request *sent;
    rh_request *received;
    if (!ok(rh_init(&options, &rank[0], &failure)) ||
        !ok(rh_peer_from_uri(rank[0], rh_uri(rank[1]), &peer, &failure)))
        return false;
    partner[0] = peer;
    partner[1] = 1;
    return ok(rh_recv(rank[1], RH_ANY_PEER, TAG, RH_EXACT_TAG, sink, SMALL, &received)) &&
           ok(rh_send(rank[0], peer, TAG, source, SMALL, &sent)) && complete(sent, received) &&
           arrived(sink, SMALL);
}

void course_prepare(const char *folder)
{
    snprintf(uri_file, sizeof uri_file, "uri_file=%s/uri", folder);
    snprintf(key_file, sizeof key_file, "key_file=%s/key", folder);
    int fd = creat(strchr(key_file, '=') + 1, 0600);
    must(write(fd, OLD_KEY, strlen(OLD_KEY)) > 0 && close(fd) == 0, "cannot write the key file");
}

bool course_run(const char *yaml)
{
    partner[0] = 1;
    partner[1] = 0;
    failure = (rh_error){0};
    for (size_t i = 0; i < LARGE; i++)
        source[i] = (unsigned char)(1 + i % 251);
    bool sound =
        open_rank(0, yaml) && open_rank(1, yaml) && join() && share_values() && exchange() && change_keys();
    sound = finalize(0, sound) && meet_stranger(yaml);
    return finalize(1, finalize(0, sound));
}

const char *course_failure(void)
{
    return *failure.message ? failure.message : rh_status_text(failure.status);
}
