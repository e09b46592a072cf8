/* This example uses the data plane alone. Two contexts, which could also be in two processes, talk over
 * socket pairs that the program creates on request. The program cuts the connection repeatedly, and every
 * number still arrives once and in order. Run it with no arguments. */
#include <err.h>
#include <railhead.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

enum { NUMBERS = 1000, CUT_EVERY = 250, TAG = 1, TIMEOUT_MS = 30000 };

static rh_context *sender;
static rh_context *receiver;
static int scissors = -1; /* a copy of the sender's socket */
static int rails;

static void check(rh_status status)
{
    if (status != RH_OK)
        errx(1, "%s", rh_status_text(status));
}

static rh_context *open_as(const char *rank)
{
    const rh_options options = {
        .flags = RH_OWN_RAILS | RH_NO_ENVIRONMENT,
        .settings = (const char *[]){rank, "size=2", NULL},
    };
    rh_context *rh;
    rh_error why;
    if (rh_init(&options, &rh, &why) != RH_OK)
        errx(1, "%s", why.message);
    return rh;
}

/* Both sides are told when a rail fails. It is enough that one of them supplies a new rail. */
static void on_rail_wanted(rh_context *rh, const rh_result *result)
{
    if (result->status != RH_OK)
        return;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends))
        err(1, "socketpair");
    scissors = dup(ends[0]);
    rails++;
    check(rh_rail_add(sender, 1, ends[0]));
    check(rh_rail_add(receiver, 0, ends[1]));
    check(rh_rail_wanted(rh, &(rh_op){.callback = on_rail_wanted}, NULL));
}

static void send_numbers(void)
{
    rh_error why;
    for (int number = 1; number <= NUMBERS; number++) {
        check(rh_send(sender, 1, TAG, &number, sizeof number, NULL));
        if (number % CUT_EVERY == CUT_EVERY / 2 && scissors >= 0) {
            shutdown(scissors, SHUT_RDWR);
            close(scissors);
        }
        if (number % CUT_EVERY == 0 && rh_flush(sender, 1, TIMEOUT_MS, &why) != RH_OK)
            errx(1, "%s", why.message);
    }
}

static void receive_numbers(void)
{
    for (int expected = 1; expected <= NUMBERS; expected++) {
        int number;
        rh_request *request;
        check(rh_recv(receiver, 0, TAG, RH_EXACT_TAG, &number, sizeof number, &request));
        check(rh_wait(receiver, request, TIMEOUT_MS, NULL));
        if (number != expected)
            errx(1, "got %d in place of %d", number, expected);
    }
}

int main(void)
{
    sender = open_as("rank=0");
    receiver = open_as("rank=1");
    check(rh_rail_wanted(sender, &(rh_op){.callback = on_rail_wanted}, NULL));
    send_numbers();
    receive_numbers();
    printf("%d numbers arrived in order, over %d rails\n", NUMBERS, rails);
    check(rh_finalize(sender, TIMEOUT_MS, NULL));
    check(rh_finalize(receiver, TIMEOUT_MS, NULL));
    close(scissors);
    return 0;
}
