/* This asks the kernel for the host's name, identity, CPUs and descriptor limit. */
#include "base/text.h"

#include "base/hash.h"
#include "oob/sys/cgroup.h"
#include "oob/sys/system.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static bool read_file(const char *path, char *text, size_t capacity)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t length = read(fd, text, capacity - 1);
    close(fd);
    text[MAX(length, 0)] = '\0';
    return length > 0;
}

/* Without /proc a process is taken to be alone on its host, which costs only the loopback fast path. A
 * passing shortage must not cost as much, so it gives false. */
static bool identify(struct host_facts *host)
{
    errno = 0;
    char boot[64];
    struct stat network;
    if (read_file("/proc/sys/kernel/random/boot_id", boot, sizeof boot) &&
        !stat("/proc/thread-self/ns/net", &network)) {
        host->machine = bytes_hash(boot, strlen(boot));
        host->network = host->machine + network.st_ino;
        return true;
    }
    host->machine = bytes_hash(host->name, strlen(host->name));
    return errno != EMFILE && errno != ENFILE && errno != ENOMEM;
}

bool host_describe(struct host_facts *host)
{
    *host = (struct host_facts){.pid = (uint32_t)getpid(),
                                .cpu_quota = cgroup_cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup"),
                                .descriptor_limit = 1024};
    if (gethostname(host->name, sizeof host->name - 1))
        text_copy(host->name, sizeof host->name, "localhost");
    if (!identify(host))
        return false;

    cpu_set_t cpus;
    _Static_assert(sizeof cpus == sizeof host->cpus, "a mask is copied whole");
    if (sched_getaffinity(0, sizeof cpus, &cpus))
        memset(&cpus, 0xff, sizeof cpus);
    memcpy(host->cpus, &cpus, sizeof cpus);

    struct rlimit limit;
    if (!getrlimit(RLIMIT_NOFILE, &limit))
        host->descriptor_limit = limit.rlim_cur;
    return true;
}
