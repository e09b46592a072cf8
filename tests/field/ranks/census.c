/* census: once the job has joined and fenced, rank 0 says the most connections and private memory that any
 * rank has, and the same memory without its own, and its processor time. The figures reach it as control
 * messages, and a broadcast lets the ranks go. */
#include "rank.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

enum { TAG = 1 };

struct census {
    long connections;
    long private_kib;
};

static long count_connections(void)
{
    DIR *folder = opendir("/proc/self/fd");
    EXPECT(folder);
    long count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct sockaddr_storage address;
        int fd = (int)strtol(entry->d_name, NULL, 10);
        count += fd > 2 && !getpeername(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    }
    closedir(folder);
    return count;
}

static long private_kib(void)
{
    FILE *file = fopen("/proc/self/smaps_rollup", "re");
    EXPECT(file);
    long total = 0;
    for (char line[256]; fgets(line, sizeof line, file);)
        if (!strncmp(line, "Private_", strlen("Private_")))
            total += strtol(strchr(line, ':') + 1, NULL, 10);
    fclose(file);
    return total;
}

static void receive(rh_context *rh, void *buffer, size_t length)
{
    rh_layout layout = rh_buffer(buffer, length);
    rh_request *request;
    EXPECT_OK(rh_control_recv(rh, RH_ANY_PEER, TAG, RH_EXACT_TAG, &layout, NULL, &request));
    await_status(rh, request, RH_OK);
}

int main(void)
{
    rh_context *rh = join();
    fence(rh);
    double seconds = cpu_seconds();
    struct census most = {count_connections(), private_kib()};
    long others_kib = 0;
    fence(rh);
    for (int heard = 1; rh_rank(rh) == 0 && heard < rh_size(rh); heard++) {
        struct census other;
        receive(rh, &other, sizeof other);
        others_kib = MAX(others_kib, other.private_kib);
        most = (struct census){MAX(most.connections, other.connections),
                               MAX(most.private_kib, other.private_kib)};
    }
    rh_layout figures = rh_buffer(&most, sizeof most);
    EXPECT_OK(rh_control_send(rh, rh_rank(rh) ? 0 : RH_ALL_PEERS, TAG, &figures, NULL, NULL));
    if (rh_rank(rh))
        receive(rh, &most, sizeof most);
    else
        say("{\"connections\": %ld, \"private_kib\": %ld, \"others_kib\": %ld, \"root_ms\": %.0f}",
            most.connections, most.private_kib, others_kib, 1000 * seconds);
    leave(rh);
    return 0;
}
