#include "base/random.h"
#include "oob/core/platform.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

int uri_file_write(const char *path, const char *uri)
{
    uint64_t chance = 0;
    if (!random_fill(&chance, sizeof chance))
        return -errno;
    char draft[PATH_MAX];
    if (snprintf(draft, sizeof draft, "%s.%016" PRIx64, path, chance) >= (int)sizeof draft)
        return -ENAMETOOLONG;
    int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return -errno;
    int error = dprintf(fd, "%s\n", uri) < 0 ? errno : 0;
    if (close(fd) && !error)
        error = errno;
    if (!error && rename(draft, path))
        error = errno;
    if (error)
        unlink(draft);
    return -error;
}
