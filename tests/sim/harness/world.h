/* The inside of the simulation, for the files that make it up. */
#pragma once

#include "base/containers/map.h"
#include "sim.h"

enum { SIM_ADDRESSES_MAX = 12, SIM_TRACE_LINES = 300, SIM_LINE_MAX = 256, SIM_LOOPBACK = 1 };
enum { SIM_TRIPWIRES_MAX = 4 };

struct sim_tripwire {
    uint64_t bytes;
    enum sim_break how;
};

struct sim {
    uint64_t seed;
    uint64_t chance;
    nanos now;
    struct sim_event **heap; /* from index 1 */
    size_t events;
    size_t capacity;
    uint64_t last_order;
    struct sim_counters counters;

    struct list hosts;
    uint64_t last_host;
    struct map cuts;
    struct map owners; /* of an address on a wire */
    struct blob *shared;
    size_t buffered;     /* in all sockets */
    struct list starved; /* sockets that wait for that to shrink */

    struct sim_weather weather;
    struct list flying; /* datagrams */
    sim_tap_fn *tap;
    void *tap_owner;

    struct sim_tripwire tripwires[SIM_TRIPWIRES_MAX];
    size_t tripwire_count;

    bool echo;
    size_t lines;
    char trace[SIM_TRACE_LINES][SIM_LINE_MAX];
};

struct sim_address {
    struct sim_host *host;
    struct interface interface;
    int wire;
    bool dropping;
    bool deaf;
    size_t segment_max; /* these two are 0 for no bound */
    uint64_t flow_max;
};

struct sim_host {
    struct list node;
    struct sim *sim;
    uint64_t number;
    char name[HOST_LABEL_MAX];
    struct address resolves_to;
    struct sim_address addresses[SIM_ADDRESSES_MAX];
    size_t address_count;
    bool drops_new_calls;
    uint16_t last_port;
    struct list listeners;
    struct list streams;

    bool drops_datagrams;
    size_t fabric_mtu;
    uint32_t last_queue_pair;
    struct list carriers;
};

struct sim_process {
    struct platform platform;
    struct sim *sim;
    struct sim_host *host;
    bool stopped;
    bool dead;
    size_t tracks;
    struct sim_event alarm;
    nanos alarm_at;
    size_t open_sockets;
    struct map channels;
    int last_descriptor;
};

static inline struct sim_process *process_of(const struct platform *platform)
{
    return (struct sim_process *)platform;
}

void *sim_allocate(size_t length);

/* The ends of the wire by which a route leads somewhere. `to` is NULL if nobody is there. */
struct sim_path {
    struct sim_address *from;
    struct sim_address *to;
};

struct sim_path sim_route(struct sim_host *host, const struct connect_params *params);
bool sim_passes(struct sim_path path);

/* After a fault or a stop has begun or ended. */
void streams_stir(struct sim_host *host);

/* After the host's addresses have changed. */
void streams_readdress(struct sim_host *host, const struct address *gone);

int stream_watch_interfaces(struct platform *platform, struct socket **socket);
bool stream_in_transit(struct socket *socket);
size_t stream_segment_size(struct socket *socket);
bool stream_lacks_segment(struct socket *socket);
int stream_listen(struct platform *platform, const struct address *at, const char *device,
                  struct socket **listener);
int stream_accept(struct socket *listener, struct socket **socket);
int stream_connect(struct platform *platform, const struct connect_params *params, struct socket **socket);
int stream_watch(struct socket *socket, unsigned events);
ssize_t stream_read(struct socket *socket, void *bytes, size_t capacity);
ssize_t stream_write(struct socket *socket, const struct iovec *pieces, size_t count);
void stream_close(struct socket *socket);
void stream_hand_over(struct socket *socket, struct channel *channel);
void streams_free(struct sim_host *host);

int carrier_open_udp(struct platform *platform, const struct address *at, size_t mtu,
                     struct datagram_socket **datagram_socket);
rh_status carrier_open_ud(struct platform *platform, const struct settings *settings,
                          struct datagram_socket **datagram_socket, rh_error *why);
void carriers_stir(struct sim_host *host);
void carriers_free(struct sim *sim);
