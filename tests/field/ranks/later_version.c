/* later_version PORT: stands in for a rank 0 that speaks only protocol 9, which no build can be made to do.
 * It answers each caller with the rail hello that all versions share: magic, lowest and highest version,
 * length. */
#include "rank.h"

#include <netinet/in.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    static const uint8_t preamble[] = {'R', 'L', 'H', 'D', 9, 9, 0, 0};
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)argument(argc, argv, 1))};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    EXPECT(bind(listener, (struct sockaddr *)&address, sizeof address) == 0 && listen(listener, 8) == 0);
    for (int caller; (caller = accept(listener, NULL, NULL)) >= 0; close(caller)) {
        char bytes[256];
        if (read(caller, bytes, sizeof bytes) > 0)
            send(caller, preamble, sizeof preamble, MSG_NOSIGNAL);
    }
    return 1;
}
