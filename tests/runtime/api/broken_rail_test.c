#include "job.h"

#include <string.h>
#include <sys/socket.h>

enum { WINDOW = 40, LONGEST = 40000, BREAKS_LEAST = 30 };

static void break_connections(void)
{
    int domain = strcmp(link_name(), "shm") ? AF_INET : AF_UNIX;
    for (int fd = 3; fd < 256; fd++) {
        struct sockaddr_storage name = {0};
        if (!getpeername(fd, (struct sockaddr *)&name, &(socklen_t){sizeof name}) && name.ss_family == domain)
            shutdown(fd, SHUT_RDWR);
    }
}

/* Some fit a slot, some a chunk, and some need a transmit buffer. */
static size_t length_of(unsigned number)
{
    static const size_t lengths[] = {8, 8, 0, 100, 8, 5000, 16000, 8, 8, LONGEST, 33};
    return lengths[number % COUNT_OF(lengths)];
}

/* The receiver closes its end while the sender goes on writing, so the last frames lie only in the old link.
 */
static void send_window(unsigned first, const uint8_t *data, rh_key counter)
{
    const rh_update add = {.kind = RH_ADD, .width = 8, .operand = 1};
    for (unsigned number = first; number < first + WINDOW; number++) {
        if (number - first == first / WINDOW % WINDOW) {
            break_connections();
            rh_poll(rank[1], 1);
        }
        ok(rh_send(rank[0], 1, number, data + number % 256, length_of(number), NULL));
        ok(rh_atomic(rank[0], 1, counter, 0, &add, NULL, NULL));
    }
}

static void frames_that_a_broken_rail_still_holds_arrive_once_and_in_order(void **state)
{
    (void)state;
    start_job(2);
    uint64_t *count = zeros(sizeof *count);
    rh_key counter = offer(rank[1], count, sizeof *count, RH_WRITE);
    const uint8_t *data = pattern(LONGEST + 256, 1);
    uint8_t *buffer = zeros(LONGEST);
    exchange(0, 1);
    unsigned sent = 0;
    for (; sent < BREAKS_LEAST * WINDOW; sent += WINDOW) {
        send_window(sent, data, counter);
        for (unsigned number = sent; number < sent + WINDOW; number++) {
            rh_request *request;
            ok(rh_recv(rank[1], 0, 0, RH_ANY_TAG, buffer, LONGEST, &request));
            rh_result result = completes(rank[1], request);
            assert_int_equal(result.tag, number);
            assert_int_equal(result.length, length_of(number));
            assert_memory_equal(buffer, data + number % 256, result.length);
        }
        ok(rh_flush(rank[0], 1, PATIENCE, NULL));
    }
    touch(rank[1]);
    assert_int_equal(*count, sent);
    assert_true(counters_of(rank[0], 1).frames_resent > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(frames_that_a_broken_rail_still_holds_arrive_once_and_in_order),
    };
    return run_on_every_link(tests);
}
