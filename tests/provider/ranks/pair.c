/* Two ranks of a PMI launcher send each other a message through libfabric. Their names go by named pipes. */
#include "fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static void swap_names(bool is_first)
{
    const char *pipes[] = {"first.name", "second.name"};
    for (int turn = 0; turn < 2; turn++) {
        bool writes = is_first == (turn == 0);
        mkfifo(pipes[turn], 0600); /* The other rank may have made it. */
        FILE *file = fopen(pipes[turn], writes ? "we" : "re");
        assert_non_null(file);
        gives(1, writes ? fwrite(node[0].name, FI_NAME_MAX, 1, file)
                        : fread(node[1].name, FI_NAME_MAX, 1, file));
        ok(fclose(file));
    }
}

int main(void)
{
    const char *rank = getenv("PMI_RANK");
    if (!rank)
        return EXIT_FAILURE;
    open_nodes(1);
    swap_names(strcmp(rank, "0") == 0);
    fi_addr_t other = insert(1);
    ok(fi_recv(node[0].ep, NULL, 0, NULL, other, NULL));
    ok(fi_sendmsg(node[0].ep, &(struct fi_msg){.addr = other}, FI_DELIVERY_COMPLETE));
    completes(node[0].tx, NULL);
    completes(node[0].rx, NULL);
    return close_all(NULL);
}
