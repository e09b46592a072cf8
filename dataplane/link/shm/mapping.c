#include "dataplane/link/shm/mapping.h"

#include "base/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* Bytes that mean nothing, with room for one descriptor. */
struct fd_message {
    char bytes[64];
    struct iovec piece;
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct msghdr message;
};

static void fd_message_init(struct fd_message *fd_message)
{
    *fd_message = (struct fd_message){
        .piece = {fd_message->bytes, 1},
        .message = {.msg_iov = &fd_message->piece,
                    .msg_iovlen = 1,
                    .msg_control = fd_message->control,
                    .msg_controllen = CMSG_LEN(sizeof(int))},
    };
}

static int map(int fd, size_t capacity, struct ring *ring)
{
    void *memory = mmap(NULL, ring_size(capacity), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return -errno;
    madvise(memory, ring_size(capacity), MADV_DONTFORK);
    ring_attach(ring, memory, capacity);
    return 0;
}

int mapping_pass(int socket, int fd)
{
    struct fd_message fd_message;
    fd_message_init(&fd_message);
    struct cmsghdr *header = CMSG_FIRSTHDR(&fd_message.message);
    *header =
        (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &fd, sizeof fd);
    return sendmsg(socket, &fd_message.message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno : 0;
}

/* On either side the file may be a standard descriptor for a moment. So it is emptied of anything printed so
 * far, and left at its sealed end, where no write() succeeds. */
int mapping_make_file(const char *name, size_t length)
{
    descriptor_reserve_standard();
    int made = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    int fd = made < 0 ? -1 : descriptor_adopt(made);
    if (fd < 0)
        return -errno;
    off_t size = (off_t)length;
    if (!ftruncate(fd, 0) && !ftruncate(fd, size) && lseek(fd, size, SEEK_SET) >= 0 &&
        !fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW))
        return fd;
    int error = -errno;
    descriptor_close(fd);
    return error;
}

/* A file that could be made shorter would end this process with SIGBUS. */
size_t mapping_sealed_size(int fd)
{
    struct stat file;
    int seals = fcntl(fd, F_GET_SEALS);
    return seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd, &file) ? 0 : (size_t)file.st_size;
}

static int fill_and_pass(int socket, int fd, size_t capacity, const uint64_t *secret, struct ring *ring)
{
    int error = map(fd, capacity, ring);
    if (error)
        return error;
    ring->memory->version = RING_VERSION;
    ring->memory->capacity = ring->capacity;
    ring->memory->pid = getpid();
    ring->memory->secret = *secret;
    ring->memory->secret_address = (uintptr_t)secret;
    atomic_init(&ring->memory->reader_sleeps, 1);
    return mapping_pass(socket, fd);
}

int mapping_send(int socket, size_t capacity, const uint64_t *secret, struct ring *ring)
{
    int fd = mapping_make_file("railhead-ring", ring_size(capacity));
    if (fd < 0)
        return fd;
    int error = fill_and_pass(socket, fd, capacity, secret, ring);
    descriptor_close(fd);
    return error;
}

static int check_and_map(int fd, struct ring *ring)
{
    uint32_t front[2];
    _Static_assert(offsetof(struct ring_memory, capacity) == sizeof *front, "it follows the version");
    if (pread(fd, front, sizeof front, 0) != sizeof front || front[0] != RING_VERSION ||
        !ring_size(front[1]) || mapping_sealed_size(fd) != ring_size(front[1]))
        return -EPROTO;
    return map(fd, front[1], ring);
}

int mapping_read(int socket, size_t most, int *fd)
{
    struct fd_message fd_message;
    fd_message_init(&fd_message);
    fd_message.piece.iov_len = MIN(most, sizeof fd_message.bytes);
    *fd = -EPROTO;
    descriptor_reserve_standard();
    ssize_t got = recvmsg(socket, &fd_message.message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (got <= 0)
        return got ? -errno : -ECONNRESET;
    const struct cmsghdr *header = CMSG_FIRSTHDR(&fd_message.message);
    if (header && header->cmsg_type == SCM_RIGHTS) {
        memcpy(fd, CMSG_DATA(header), sizeof *fd);
        *fd = descriptor_adopt(*fd);
        *fd = *fd < 0 ? -errno : *fd;
    } else if (fd_message.message.msg_flags & MSG_CTRUNC) {
        *fd = -EMFILE;
    }
    return 0;
}

int mapping_receive(int socket, struct ring *ring)
{
    int fd;
    int error = mapping_read(socket, 1, &fd);
    if (error || fd < 0)
        return error ? error : fd;
    error = check_and_map(fd, ring);
    descriptor_close(fd);
    return error;
}

void mapping_free(struct ring *ring)
{
    if (ring->memory)
        munmap(ring->memory, ring_size(ring->capacity));
}
