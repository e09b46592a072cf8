/* capture DEVICE FILE: writes every packet that passes the device to the file, until it is killed. */
#include "rank.h"

#include <fcntl.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netpacket/packet.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    static char packet[1 << 17];
    EXPECT(argc == 3);
    struct sockaddr_ll device = {AF_PACKET, htons(ETH_P_ALL), .sll_ifindex = (int)if_nametoindex(argv[1])};
    int tap = socket(AF_PACKET, SOCK_RAW, 0);
    int file = open(argv[2], O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    EXPECT(device.sll_ifindex && file >= 0 && !bind(tap, (struct sockaddr *)&device, sizeof device));
    EXPECT(!setsockopt(tap, SOL_SOCKET, SO_RCVBUF, &(int){1 << 24}, sizeof(int)));
    say("capturing");
    for (ssize_t length; (length = read(tap, packet, sizeof packet)) > 0;)
        EXPECT(write(file, packet, (size_t)length) == length);
    return 1;
}
