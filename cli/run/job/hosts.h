/* These functions parse lists of hosts and host files, and map ranks to hosts. They do no I/O. */
#pragma once

#include <railhead.h>
#include <stdbool.h>

enum { HOSTS_MAX = 4096, SLOTS_MAX = 65536, HOST_LENGTH_MAX = 300, HOST_EXPANSIONS_MAX = 2 * 1024 * 1024 };

struct host {
    char *name; /* The remote shell gets this, so it may be user@host. */
    int slots;
    int limit; /* The host gets no more ranks than this. */
    int ranks; /* hosts_map_ranks() sets this. */
};

/* The hosts are in the order in which they were first named. A zeroed struct is an empty list. */
struct hosts {
    struct host *items;
    int count;
    void *tree;     /* tsearch() finds the items by name in this. */
    int expansions; /* This counts the names and partial names expanded so far. */
};

/* An entry may give these besides the name. Those that it does not give are 0 or NULL. */
struct host_attributes {
    int slots;
    int limit;
    const char *user;
};

/* Adds a list such as "a,b:4,node[01-16]:2" or "a 2 b 4". A host that is named again gets more slots. */
rh_status hosts_add(struct hosts *hosts, const char *list, struct host_attributes attributes, rh_error *why);

/* Adds the lines of a host file as Open MPI, Hydra, PBS, LSF or SGE has it. It cuts up `text`. */
rh_status hosts_add_file(struct hosts *hosts, char *text, const char *path, rh_error *why);

/* Reads a number of slots from the first `length` bytes of `text`. */
rh_status hosts_read_slots(const char *text, size_t length, int *slots, rh_error *why);

/* Tells whether the first `length` bytes of `text` are digits, and there is at least one. */
bool hosts_is_number(const char *text, size_t length);

long hosts_slots(const struct hosts *hosts);

/* Fills each host's slots in turn, and then goes round again. Hosts that get no rank are dropped. */
rh_status hosts_map_ranks(struct hosts *hosts, int ranks, rh_error *why);

void hosts_free(struct hosts *hosts);
