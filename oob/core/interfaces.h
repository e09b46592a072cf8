/* This host's addresses, and which of them the network settings let Railhead use. Any thread may use
 * these. */
#pragma once

#include "config/settings.h"
#include "oob/core/address.h"

/* One address of one device. */
struct interface {
    char name[RH_INTERFACE_MAX];
    uint32_t device; /* the kernel's index */
    struct address address;
    unsigned prefix;
    bool up;

    /* Filled in by interfaces_choose(). */
    bool allowed;  /* it is up, and the settings do not leave it out */
    bool included; /* and it is worth telling peers of, which a link-local one seldom is */
    bool is_alias; /* its device has an earlier one that is included, of the same IP version */
    enum path_priority priority;
    const char *reason; /* static text */
};

struct interfaces {
    struct interface *items; /* the owner passes it to free() */
    size_t count;
};

/* Asks the kernel. Returns 0 or a negated errno. */
int interfaces_list(struct interfaces *interfaces);

void interfaces_choose(struct interfaces *interfaces, const struct settings *settings);

bool interfaces_are_restricted(const struct settings *settings);

/* Whether the same ones are included. */
bool interfaces_equal(const struct interfaces *one, const struct interfaces *other);

/* The one that has this address, or NULL. Every loopback address counts as the loopback interface's. */
const struct interface *interfaces_find(const struct interfaces *interfaces, const struct address *address);

/* Whether the address is on the interface's own subnet. */
bool interface_reaches(const struct interface *interface, const struct address *address);
