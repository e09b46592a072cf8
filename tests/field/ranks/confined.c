/* confined [CALL...]: two ranks send, put and get at several sizes, while a seccomp filter like a container's
 * forbids the named system calls. Each then prints its rails. */
#include "rank.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { LONGEST = 3 << 20, TAG = 1 };

static unsigned number_of(const char *call)
{
    if (!strcmp(call, "process_vm_readv"))
        return SYS_process_vm_readv;
    if (!strcmp(call, "process_vm_writev"))
        return SYS_process_vm_writev;
    EXPECT(!strcmp(call, "memfd_create"));
    return SYS_memfd_create;
}

static void forbid(const char *call)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number_of(call), 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    EXPECT(!prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L));
    EXPECT(!prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(steps), steps}));
}

static void exchange(rh_context *rh, rh_peer other, rh_key key, size_t length)
{
    void *mine = patterned(length, (uint64_t)rh_rank(rh));
    void *got = patterned(length, 2);
    rh_request *received;
    EXPECT_OK(rh_recv(rh, other, TAG, RH_EXACT_TAG, got, length, &received));
    send_now(rh, other, TAG, mine, length);
    await_status(rh, received, RH_OK);
    EXPECT(pattern_matches(got, length, (uint64_t)other));

    put_now(rh, other, key, mine, length);
    get_now(rh, other, key, got, length);
    EXPECT(!memcmp(got, mine, length));
    free(mine);
    free(got);
}

int main(int argc, char **argv)
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* for a host with Yama */
    for (int i = 1; i < argc; i++)
        forbid(argv[i]);
    rh_context *rh = join();
    rh_peer other = 1 - rh_rank(rh);
    void *window = patterned(LONGEST, 3);
    offer(rh, "window", window, LONGEST, RH_READ | RH_WRITE);
    rh_key key = key_of(rh, other, "window");
    for (size_t length = 3; length <= LONGEST; length *= 4)
        exchange(rh, other, key, length);

    char *rails;
    EXPECT_OK(rh_dump(rh, other, &rails));
    say("%s", rails);
    free(rails);
    fence(rh);
    leave(rh);
    free(window);
    return 0;
}
