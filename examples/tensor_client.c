/* This client follows a tensor_server from its own epoll loop, and checks five of the server's steps. Only
 * epoll_wait() blocks.
 *
 * Run it with the server's RAILHEAD_KEY: ./tensor_client URI */
#include "tensor.h"

#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

enum { STEPS_WANTED = 5, TIMEOUT_S = 60 };

struct client {
    rh_peer server;
    uint64_t version; /* of the published snapshot */
    struct snapshot snapshot;
    float tensor[ELEMENTS];
    int steps_read;
};

static rh_callback_fn on_snapshot, on_tensor;

static void check(rh_status status)
{
    if (status != RH_OK)
        errx(1, "%s", rh_status_text(status));
}

static void await_snapshot(rh_context *rh, struct client *client)
{
    rh_layout buffer = rh_buffer(&client->snapshot, sizeof client->snapshot);
    check(rh_watch(rh, client->server, SNAPSHOT, client->version, &buffer,
                   &(rh_op){.callback = on_snapshot, .user = client}, NULL));
}

static void on_snapshot(rh_context *rh, const rh_result *result)
{
    struct client *client = result->user;
    if (result->status != RH_OK)
        errx(1, "%s", result->message);
    client->version = result->tag;
    rh_remote source = rh_remote_range(client->snapshot.key, 0, sizeof client->tensor);
    rh_layout buffer = rh_buffer(client->tensor, sizeof client->tensor);
    check(rh_get_with(rh, client->server, &source, &buffer, &(rh_op){.callback = on_tensor, .user = client},
                      NULL));
}

static void verify(const struct client *client)
{
    for (uint32_t i = 0; i < ELEMENTS; i++)
        if (client->tensor[i] != weight(client->snapshot.step, i))
            errx(1, "element %u of step %u is wrong", i, client->snapshot.step);
    printf("step %u is whole\n", client->snapshot.step);
}

/* A refusal means that the server has moved on, and reused that step's memory. */
static void on_tensor(rh_context *rh, const rh_result *result)
{
    struct client *client = result->user;
    if (result->status == RH_OK) {
        verify(client);
        client->steps_read++;
    } else if (result->status != RH_REFUSED) {
        errx(1, "%s", result->message);
    }
    if (client->steps_read < STEPS_WANTED)
        await_snapshot(rh, client);
}

static void add_to_loop(int epoll, int fd)
{
    if (epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN, .data.fd = fd}))
        err(1, "epoll_ctl");
}

static void run_loop(rh_context *rh, const struct client *client)
{
    int epoll = epoll_create1(EPOLL_CLOEXEC);
    int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    if (epoll < 0 || timer < 0 ||
        timerfd_settime(timer, 0, &(struct itimerspec){.it_value.tv_sec = TIMEOUT_S}, NULL))
        err(1, "cannot make the loop");
    add_to_loop(epoll, timer);
    add_to_loop(epoll, rh_descriptor(rh));
    while (client->steps_read < STEPS_WANTED) {
        struct epoll_event event = {.data.fd = -1};
        if (epoll_wait(epoll, &event, 1, -1) < 0 && errno != EINTR)
            err(1, "epoll_wait");
        if (event.data.fd == timer)
            errx(1, "only %d steps came in %d s", client->steps_read, TIMEOUT_S);
        check(rh_poll(rh, 0));
    }
}

int main(int argc, char **argv)
{
    static struct client client;
    rh_context *rh;
    rh_error why;
    if (argc != 2)
        errx(2, "give the URI that tensor_server printed");
    if (rh_init(&(rh_options){.flags = RH_NO_JOB | RH_NEED_JOB_KEY}, &rh, &why) != RH_OK ||
        rh_peer_from_uri(rh, argv[1], &client.server, &why) != RH_OK)
        errx(1, "%s", why.message);

    await_snapshot(rh, &client);
    run_loop(rh, &client);

    if (rh_finalize(rh, TIMEOUT_S * 1000, &why) != RH_OK)
        errx(1, "%s", why.message);
    return 0;
}
