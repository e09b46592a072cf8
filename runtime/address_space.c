#include "runtime/address_space.h"

#include "base/descriptor.h"
#include "dataplane/core/guard.h"
#include "dataplane/rma/region.h"
#include "runtime/context.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#ifndef PROCMAP_QUERY /* since Linux 6.11 */
struct procmap_query {
    uint64_t size, query_flags, query_addr;
    uint64_t vma_start, vma_end, vma_flags, vma_page_size, vma_offset, inode;
    uint32_t dev_major, dev_minor, vma_name_size, build_id_size;
    uint64_t vma_name_addr, build_id_addr;
};
enum { PROCMAP_QUERY_VMA_READABLE = 1, PROCMAP_QUERY_VMA_WRITABLE = 2 };
#define PROCMAP_QUERY _IOWR('f', 17, struct procmap_query)
#endif

static const char MAPS[] = "/proc/self/maps";

/* The end of the mapping that holds this address, if that is ordinary; else 0. */
static uint64_t query_end(int maps, uint64_t address, unsigned rights)
{
    struct procmap_query query = {
        .size = sizeof query,
        .query_flags = PROCMAP_QUERY_VMA_READABLE | (rights & RH_WRITE ? PROCMAP_QUERY_VMA_WRITABLE : 0),
        .query_addr = address,
    };
    return ioctl(maps, PROCMAP_QUERY, &query) || query.dev_major || query.dev_minor ? 0 : query.vma_end;
}

static bool query_range(int maps, uint64_t start, uint64_t end, unsigned rights)
{
    while (start && start < end)
        start = query_end(maps, start, rights);
    return start;
}

/* One question settles most lists too. Many small pieces are cheaper to guard than to ask about. */
static bool query_layout(int maps, const struct layout *memory, unsigned rights)
{
    if (query_range(maps, layout_start(memory), layout_end(memory), rights))
        return true;
    if (layout_is_plain(memory) || layout_is_fine(memory))
        return false;
    struct iov_iter iter = layout_iter(memory, 0, memory->total);
    while (iter.left) {
        struct iovec piece = iov_iter_next(&iter);
        if (!query_range(maps, (uintptr_t)piece.iov_base, (uintptr_t)piece.iov_base + piece.iov_len, rights))
            return false;
    }
    return true;
}

/* As query_end(), from a line such as "7f00-7f80 rw-p 00000000 00:00 0". A line before the address leaves it
 * as it is. */
static uint64_t parse_end(char *line, uint64_t address, unsigned rights)
{
    uint64_t start = strtoull(line, &line, 16);
    uint64_t end = *line == '-' ? strtoull(line + 1, &line, 16) : UINT64_MAX;
    if (end <= address)
        return address;
    char modes[5];
    char device[8];
    bool ordinary = start <= address && sscanf(line, "%4s %*s %7s", modes, device) == 2 && modes[0] == 'r' &&
                    (modes[1] == 'w' || !(rights & RH_WRITE)) && !strcmp(device, "00:00");
    return ordinary ? end : 0;
}

static bool parse_range(uint64_t start, uint64_t end, unsigned rights)
{
    FILE *maps = fopen(MAPS, "re");
    if (!maps)
        return false;
    char *line = NULL;
    size_t capacity = 0;
    while (start && start < end)
        start = getline(&line, &capacity, maps) > 0 ? parse_end(line, start, rights) : 0;
    free(line);
    fclose(maps);
    return start;
}

/* Descriptors may be short only for now, so a failure to open settles nothing. */
static bool is_queryable(struct address_space *space)
{
    if (space->state != MAPS_UNOPENED)
        return space->state == MAPS_QUERYABLE;
    int maps = open(MAPS, O_RDONLY | O_CLOEXEC);
    space->maps = maps < 0 ? -1 : descriptor_adopt(maps);
    if (space->maps < 0)
        return false;
    space->state = query_end(space->maps, (uintptr_t)space, RH_READ) ? MAPS_QUERYABLE : MAPS_TEXT_ONLY;
    if (space->state == MAPS_TEXT_ONLY)
        descriptor_close(space->maps);
    return space->state == MAPS_QUERYABLE;
}

bool address_space_region_can_fault(void *user, const struct layout *memory, unsigned rights)
{
    struct address_space *space = &((rh_context *)user)->address_space;
    bool is_ordinary = is_queryable(space) ? query_layout(space->maps, memory, rights)
                                           : parse_range(memory->base, layout_end(memory), rights);
    return !is_ordinary && !region_is_allocated(&((rh_context *)user)->dp, memory);
}

/* Reading the text would cost more than most transfers. A file that has shrunk has lost its end. */
bool address_space_buffer_can_fault(void *user, const struct layout *memory, unsigned rights)
{
    struct address_space *space = &((rh_context *)user)->address_space;
    if (is_queryable(space))
        return !query_layout(space->maps, memory, rights) &&
               !region_is_allocated(&((rh_context *)user)->dp, memory);
    struct layout last = layout_range(layout_end(memory) - 1, 1);
    last.guarded = true;
    return !guard_read(&last, 0, &(char){0}, 1);
}

void address_space_free(struct address_space *space)
{
    if (space->state == MAPS_QUERYABLE)
        descriptor_close(space->maps);
}
