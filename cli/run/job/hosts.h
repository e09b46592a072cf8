/* The hosts of a job, as lists and host files name them, and how many ranks each gets. It does no I/O. */
#pragma once

#include <railhead.h>
#include <stdbool.h>

enum { HOSTS_MAX = 4096, SLOTS_MAX = 65536, HOST_LENGTH_MAX = 300, HOST_EXPANSIONS_MAX = 2 * 1024 * 1024 };

struct host {
    char *name; /* for the remote shell, so perhaps user@host */
    int slots;
    int limit; /* the most ranks that it may get */
    int ranks; /* set by hosts_map_ranks() */
};

/* In the order first named. All zeros is none. */
struct hosts {
    struct host *items;
    int count;
    int *sorted;    /* the items' indices, by name; until hosts_map_ranks() */
    int expansions; /* names and parts of names that have been spelt out so far */
};

/* What an entry says besides the name. 0 and NULL are "not said". */
struct host_attributes {
    int slots;
    int limit;
    const char *user;
};

/* Adds "a,b:4,node[01-16]:2". A host that is named again gets more slots. */
rh_status hosts_add(struct hosts *hosts, const char *list, struct host_attributes attributes, rh_error *why);

/* Adds the lines of a host file as Open MPI, Hydra or PBS has it. It cuts up `text`. */
rh_status hosts_add_file(struct hosts *hosts, char *text, const char *path, rh_error *why);

/* Reads a number of slots, which ends where `length` says. */
rh_status hosts_read_slots(const char *text, size_t length, int *slots, rh_error *why);

long hosts_slots(const struct hosts *hosts);

/* Fills each host's slots in turn, and then goes round again. Hosts that get no rank are dropped. */
rh_status hosts_map_ranks(struct hosts *hosts, int ranks, rh_error *why);

void hosts_free(struct hosts *hosts);
