#include "base/channel.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void join(struct channel *one, struct channel *other)
{
    int fds[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
    *one = (struct channel){.fd = fds[0]};
    *other = (struct channel){.fd = fds[1]};
}

static void pieces_are_gathered_and_scattered(void **state)
{
    (void)state;
    struct channel near;
    struct channel far;
    join(&near, &far);
    char head[2];
    char rest[8];
    struct iovec in[] = {{head, sizeof head}, {rest, sizeof rest}};
    struct iovec out[] = {{"abc", 3}, {"de", 2}};
    assert_int_equal(channel_read(&far, in, 2), -EAGAIN);
    assert_int_equal(channel_write(&near, out, 2), 5);
    assert_int_equal(channel_write(&near, out, 1), 3);
    assert_int_equal(channel_read(&far, in, 2), 8);
    assert_memory_equal(head, "ab", 2);
    assert_memory_equal(rest, "cdeabc", 6);
    channel_close(&near);
    channel_close(&far);
}

static void closed_end_raises_no_signal(void **state)
{
    (void)state;
    struct channel near;
    struct channel far;
    join(&near, &far);
    signal(SIGPIPE, SIG_DFL);
    channel_close(&far);
    assert_int_equal(far.fd, -1);
    char byte = 0;
    struct iovec pieces[] = {{&byte, 1}, {&byte, 1}};
    assert_int_equal(channel_read(&near, pieces, 1), 0);
    assert_int_equal(channel_write(&near, pieces, 1), -EPIPE);
    assert_int_equal(channel_write(&near, pieces, 2), -EPIPE);
    channel_close(&near);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pieces_are_gathered_and_scattered),
        cmocka_unit_test(closed_end_raises_no_signal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
