#include "dataplane/link/shm/shared_memory.h"

#include "base/descriptor.h"
#include "dataplane/link/shm/mapping.h"

#include <errno.h>
#include <fcntl.h>
#include <railhead.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef F_SEAL_FUTURE_WRITE
#define F_SEAL_FUTURE_WRITE 0x10 /* since Linux 5.1 */
#endif

static size_t page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static bool map(struct shared_memory *memory, int fd, const struct shared_header *header, int protection)
{
    size_t size = page_size() + header->length;
    uint8_t *start = mmap(NULL, size, protection, MAP_SHARED, fd, 0);
    if (start == MAP_FAILED)
        return false;
    *memory = (struct shared_memory){(void *)start,  size,          -1, start + page_size(), header->rkey,
                                     header->length, header->rights};
    return true;
}

/* A mapping that allows writing allows reading too. The seal spares the owner's mapping, which exists
 * already. */
static bool keep_to_rights(int fd, unsigned rights)
{
    return rights & RH_READ &&
           !fcntl(fd, F_ADD_SEALS, F_SEAL_SEAL | (rights & RH_WRITE ? 0 : F_SEAL_FUTURE_WRITE));
}

int shared_memory_create(struct shared_memory *memory, uint64_t rkey, size_t length, unsigned rights)
{
    int fd = length > PTRDIFF_MAX / 2 ? -ENOMEM : mapping_make_file("railhead-region", page_size() + length);
    if (fd < 0)
        return fd;
    const struct shared_header header = {.rkey = rkey, .length = length, .rights = rights};
    int error = map(memory, fd, &header, PROT_READ | PROT_WRITE) ? 0 : -errno;
    if (!error)
        *memory->header = header;
    if (!error && keep_to_rights(fd, rights))
        memory->fd = fd;
    else
        descriptor_close(fd);
    return error;
}

void shared_memory_destroy(struct shared_memory *memory)
{
    if (!memory->header)
        return;
    atomic_store(&memory->header->destroyed, 1);
    descriptor_close(memory->fd);
    shared_memory_unmap(memory);
}

bool shared_memory_map(struct shared_memory *memory, int fd)
{
    struct shared_header header;
    size_t size = mapping_sealed_size(fd);
    if (size < page_size() || pread(fd, &header, sizeof header, 0) != sizeof header ||
        header.length != size - page_size() || header.destroyed ||
        !map(memory, fd, &header, PROT_READ | (header.rights & RH_WRITE ? PROT_WRITE : 0)))
        return false;
    mprotect(memory->header, page_size(), PROT_READ);
    madvise(memory->header, memory->size, MADV_DONTFORK);
    return true;
}

void shared_memory_unmap(struct shared_memory *memory)
{
    munmap(memory->header, memory->size);
    memory->header = NULL;
}
