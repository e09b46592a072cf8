/* struct settings holds every setting, validated. After settings_load() it owns its strings and does not
 * change, so any thread may read it. A new setting is one field here and one row in table.c. */
#pragma once

#include "base/clock.h"
#include "base/compiler.h"
#include "base/containers/map.h"
#include "base/log.h"

#include <railhead.h>
#include <stdbool.h>

#define VARIABLE_PREFIX "RAILHEAD_"
#define CONFIG_VARIABLE VARIABLE_PREFIX "CONFIG"

enum { JOB_SIZE_MAX = 1000000, SERVERS_MAX = 64 };

struct string_list {
    char **items;
    size_t count;
};

/* Both are 0 when any port will do. */
struct port_range {
    uint16_t first;
    uint16_t last;
};

/* A ranking holds some of a setting's words, each once, in the order given. */
enum { RANKING_MAX = 4 };
struct ranking {
    int items[RANKING_MAX];
    unsigned count;
};

/* These numbers are on the wire. */
enum security { SECURITY_AUTO, SECURITY_ENCRYPT, SECURITY_AUTH, SECURITY_NONE };
enum membership { MEMBERSHIP_CLOSED, MEMBERSHIP_OPEN };
enum launcher_choice {
    LAUNCHER_AUTO,
    LAUNCHER_NONE,
    LAUNCHER_PMIX,
    LAUNCHER_PMI,
    LAUNCHER_SLURM,
    LAUNCHER_TORCHRUN,
    LAUNCHER_KUBERNETES,
};
enum control_transport { CONTROL_TCP, CONTROL_UDP, CONTROL_UD };
enum { LINK_TCP = 1 << 0, LINK_SHM = 1 << 1, LINK_RDMA = 1 << 2 };

enum { RDMA_RING_LEAST = 16 << 10, RDMA_RING_MOST = 512 << 10 };

/* A string that is not set is NULL. */
struct settings {
    char *job;
    int rank;  /* It is -1 if unset. */
    int size;  /* It is 0 if unset. */
    char *key; /* It was given directly, or holds the lines of key_file. */
    char *key_file;
    bool key_is_installed; /* The key is the user's or an outer job's; no setting chose it. */
    uint64_t key_file_stamp;
    nanos key_reload;
    char *root;
    int listen_fd; /* This is an inherited listening socket, or -1. */
    struct string_list peers;
    char *shared_directory;
    enum launcher_choice launcher;
    enum membership membership;
    char *uri_file;
    struct string_list server;
    bool server_keeps;

    struct {
        bool durable;
        char *state_file;
        size_t capacity;
    } serve;

    struct {
        struct string_list endpoints;
        char *prefix;
        char *ca_file;
        char *cert_file;
        char *key_file;
        char *user;
        char *password_file;
    } etcd;

    struct {
        struct string_list include;
        struct string_list exclude;
        struct string_list prefer;
        struct string_list standby;
        struct string_list advertise;
        struct port_range ports;
        int streams;
    } network;

    unsigned links;
    struct ranking control; /* The items are of enum control_transport. */
    enum security security;

    struct {
        nanos start;
        nanos peer;
        nanos handshake;
    } timeouts;

    struct {
        int radix;
    } tree;

    struct {
        size_t eager_limit;
        size_t fragment_size;
        size_t receive_budget;
        size_t replay_budget;
        nanos spin;
    } data;

    struct {
        size_t cache;
        int fragments;
    } pool;

    struct {
        int peers;
        int regions;
    } limits;

    struct {
        size_t ring_size; /* The value 0 means automatic. */
        bool single_copy;
    } shm;

    struct {
        struct string_list devices;
        int gid_index; /* It is -1 if unset. */
        size_t ring_size;
        int service_level;
        int traffic_class;
    } rdma;

    struct {
        size_t send_buffer; /* For either buffer, 0 leaves the size to the kernel. */
        size_t receive_buffer;
        char *congestion;
        bool nodelay;
    } tcp;

    struct {
        size_t mtu;
    } udp;

    struct {
        char *device;
        int port;      /* It is 0 if unset. */
        int gid_index; /* It is -1 if unset. */
        int qkey;
        int buffers;
    } ud;

    struct {
        struct string_list hosts;
        char *host_file;
        struct string_list command;
        struct string_list environment;
        char *directory;
        char *rsh;
        nanos silence;
    } launch;

    struct {
        struct port_range ports; /* With none, nothing listens. */
        char *address;
    } metrics;

    struct {
        rh_log_level level;
        enum log_format format;
        bool timestamps;
    } log;

    struct map locations; /* See location.h. */
};

/* Loads the defaults, the file, the environment and the options, each overriding the one before. `options`
 * may be NULL. After a failure there is nothing to free. No other thread may change the environment
 * meanwhile. */
rh_status settings_load(struct settings *settings, const rh_options *options, rh_error *why);

enum settings_reader {
    READER_RANK,     /* A path under `launch` that cannot be expanded is left unset. */
    READER_LAUNCHER, /* The installed key is left out, since a launcher makes a key. */
    READER_CHECKER,  /* Whatever either of those would refuse is refused. */
};

/* settings_load() is this with READER_RANK. */
rh_status settings_load_as(enum settings_reader reader, struct settings *settings, const rh_options *options,
                           rh_error *why);

void settings_free(struct settings *settings);

/* Returns RH_BAD_CONFIG, for an error that only the code that uses a setting can find. The message begins
 * with the value's location, such as "job.yaml:4:5: peers: ". `value` is the address of a field of
 * `settings`, or of an item of one of its lists. */
rh_status settings_reject(const struct settings *settings, const void *value, rh_error *why,
                          const char *format, ...) PRINTF_LIKE(4, 5) COLD;

/* Tells whether the field at this address was given, and does not just have its default. */
bool settings_given(const struct settings *settings, const void *field);

/* Returns the word that the setting uses, or "(unknown)". */
const char *security_name(unsigned level);
