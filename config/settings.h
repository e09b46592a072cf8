/* Every setting, validated. settings_load() fills the struct, which then owns its strings and does not
 * change, so that any thread may read it. A new setting is one field here and one row in table.c. */
#pragma once

#include "base/clock.h"
#include "base/compiler.h"
#include "base/containers/map.h"

#include <railhead.h>
#include <stdbool.h>

enum { JOB_SIZE_MAX = 1000000 };

struct string_list {
    char **items;
    size_t count;
};

/* Both are 0 when any port will do. */
struct port_range {
    uint16_t first;
    uint16_t last;
};

/* Some of a setting's words, each once, in the order given. */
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
enum { LINK_TCP = 1 << 0, LINK_SHM = 1 << 1 };

/* A string that is not set is NULL. */
struct settings {
    char *job;
    int rank;  /* -1 if not set */
    int size;  /* 0 if not set */
    char *key; /* given directly, or the several of key_file as keys.h gives them */
    char *key_file;
    bool key_is_installed; /* or is an outer job's; either way, no setting chose it for this job */
    uint64_t key_file_stamp;
    nanos key_reload;
    char *root;
    int listen_fd; /* an inherited listening socket, or -1 */
    struct string_list peers;
    char *shared_directory;
    enum launcher_choice launcher;
    enum membership membership;
    char *uri_file;
    char *server;
    bool server_keeps;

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
    struct ranking control; /* of enum control_transport */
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
        size_t ring_size; /* 0 for automatic */
        bool single_copy;
    } shm;

    struct {
        size_t send_buffer; /* 0 leaves it to the kernel, as does receive_buffer */
        size_t receive_buffer;
        char *congestion;
        bool nodelay;
    } tcp;

    struct {
        size_t mtu;
    } udp;

    struct {
        char *device;
        int port;      /* 0 if not set */
        int gid_index; /* -1 if not set */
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
        rh_log_level level;
    } log;

    struct map origins; /* where each value was given; see origin.h */
};

/* Defaults, then the file, the environment and the options, each over the one before. `options` may be
 * NULL. After a failure there is nothing to free. */
rh_status settings_load(struct settings *settings, const rh_options *options, rh_error *why);

/* The same for a launcher, which makes a key where no setting gives one. */
rh_status settings_load_without_installed_key(struct settings *settings, const rh_options *options,
                                              rh_error *why);

void settings_free(struct settings *settings);

/* RH_BAD_CONFIG, for a mistake that only the user of a setting can see. The message opens with where the
 * value was given, such as "job.yaml:4:5: peers: ". `value` is the address of a field of `settings`, or
 * of an item of one of its lists. */
rh_status settings_reject(const struct settings *settings, const void *value, rh_error *why,
                          const char *format, ...) PRINTF_LIKE(4, 5) COLD;

/* Whether the field at this address was given, as opposed to having its default. */
bool settings_given(const struct settings *settings, const void *field);

/* As the setting spells it, or "(unknown)". */
const char *security_name(unsigned level);
