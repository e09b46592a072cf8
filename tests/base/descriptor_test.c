#include "base/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <sys/wait.h>
#include <unistd.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static bool is_open_in_child(int fd)
{
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0)
        _exit(fcntl(fd, F_GETFD) >= 0);
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void assert_tamed(int fd)
{
    assert_true(fcntl(fd, F_GETFL) & O_NONBLOCK);
    assert_int_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
    assert_false(is_open_in_child(fd));
    descriptor_close(fd);
}

static void no_socket_blocks_or_reaches_a_child(void **state)
{
    (void)state;
    int listener = descriptor_socket(AF_UNIX, SOCK_STREAM);
    struct sockaddr_storage address = {.ss_family = AF_UNIX};
    socklen_t length = sizeof address;
    /* With only a family, the kernel picks an abstract name. */
    assert_int_equal(bind(listener, (struct sockaddr *)&address, sizeof address.ss_family), 0);
    assert_int_equal(getsockname(listener, (struct sockaddr *)&address, &length), 0);
    assert_int_equal(listen(listener, 1), 0);
    assert_int_equal(descriptor_accept(listener, NULL, NULL), -1);
    assert_int_equal(errno, EAGAIN);

    int dialler = descriptor_adopt(socket(AF_UNIX, SOCK_STREAM, 0));
    assert_int_equal(connect(dialler, (struct sockaddr *)&address, length), 0);
    assert_tamed(descriptor_accept(listener, NULL, NULL));
    assert_tamed(dialler);
    assert_tamed(listener);
}

static void child_keeps_what_is_no_longer_ours(void **state)
{
    (void)state;
    int fd = descriptor_socket(AF_UNIX, SOCK_STREAM);
    descriptor_disown(fd);
    assert_true(is_open_in_child(fd));

    descriptor_close(descriptor_adopt(fd));
    assert_int_equal(open("/dev/null", O_RDONLY), fd);
    assert_true(is_open_in_child(fd));
    close(fd);
}

static void closing_keeps_errno(void **state)
{
    (void)state;
    errno = ETIMEDOUT;
    descriptor_close(-1);
    descriptor_close(1000000);
    assert_int_equal(errno, ETIMEDOUT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_socket_blocks_or_reaches_a_child),
        cmocka_unit_test(child_keeps_what_is_no_longer_ours),
        cmocka_unit_test(closing_keeps_errno),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
