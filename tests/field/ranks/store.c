/* store GENERATION: a process that serves whoever calls. It publishes its generation and a region, and echoes
 * messages. A control message makes it wait until all other clients are gone, and then say what it holds. */
#include "rank.h"

#include <dirent.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

enum { TAG = 1 };

static void echo(rh_context *rh, const rh_message *message, void *user)
{
    (void)user;
    rh_send(rh, message->peer, TAG, message->data, message->length, NULL);
}

static void note_asker(rh_context *rh, const rh_message *message, void *asker)
{
    (void)rh;
    *(rh_peer *)asker = message->peer;
}

static int count_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    EXPECT(folder);
    int count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count - 3; /* for ., .. and the folder's own */
}

static bool has_one_client(rh_context *rh)
{
    rh_peer_info *peers;
    size_t count;
    EXPECT_OK(rh_peer_list(rh, RH_ALL_PEERS, &peers, &count));
    int clients = 0;
    for (size_t i = 0; i < count; i++)
        clients += !strncmp(peers[i].name, "solo-", strlen("solo-"));
    free(peers);
    return clients == 1;
}

int main(int argc, char **argv)
{
    static char memory[4096];
    long generation = argument(argc, argv, 1);
    rh_peer asker = RH_ANY_PEER;
    rh_context *rh = join();
    offer(rh, "memory", memory, sizeof memory, RH_READ | RH_WRITE);
    EXPECT_OK(rh_publish(rh, "generation", &generation, sizeof generation));
    EXPECT_OK(rh_handler_set(rh, TAG, echo, NULL));
    EXPECT_OK(rh_control_handler_set(rh, TAG, note_asker, &asker));
    say("serving");
    while (!cued("close")) {
        rh_event event;
        if (rh_event_read(rh, 20, &event) == RH_OK || asker == RH_ANY_PEER || !has_one_client(rh))
            continue;
        say("{\"heap_kib\": %zu, \"resident_kib\": %zu, \"descriptors\": %d}", mallinfo2().uordblks >> 10,
            resident_bytes() >> 10, count_descriptors());
        rh_layout nothing = rh_buffer(NULL, 0);
        EXPECT_OK(rh_control_send(rh, asker, TAG, &nothing, NULL, NULL));
        asker = RH_ANY_PEER;
    }
    rh_finalize(rh, PATIENCE_MS, NULL);
    return 0;
}
