/* plain_call ADDRESS PORT [SOURCE [DEVICE]]: exits with 0 if an ordinary socket connects within a second. */
#include "rank.h"

#include <arpa/inet.h>
#include <string.h>

int main(int argc, char **argv)
{
    struct sockaddr_in to = {.sin_family = AF_INET, .sin_port = htons((uint16_t)argument(argc, argv, 2))};
    struct sockaddr_in from = {.sin_family = AF_INET};
    EXPECT(inet_pton(AF_INET, argv[1], &to.sin_addr) == 1);
    EXPECT(argc < 4 || inet_pton(AF_INET, argv[3], &from.sin_addr) == 1);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    EXPECT(!setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = 1}, sizeof(struct timeval)));
    EXPECT(argc < 5 || !setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, argv[4], (socklen_t)strlen(argv[4])));
    EXPECT(!bind(fd, (struct sockaddr *)&from, sizeof from));
    return connect(fd, (struct sockaddr *)&to, sizeof to) != 0;
}
