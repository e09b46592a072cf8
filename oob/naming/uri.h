/* This parses and writes names and URIs, such as `train.3@tcp://10.0.0.1:7000,tcp://node2:7000`. The name and
 * the scheme may be left out, so `node2:7000` is a URI too. A port is one number for TCP and UDP, so `udp://`
 * means the same. One address may be a queue pair's, as in ib_address.h. Any thread may use these. */
#pragma once

#include "base/text.h"
#include "oob/naming/ib_address.h"

enum { JOB_NAME_MAX = 64, HOST_NAME_LENGTH_MAX = 253, URI_LOCATIONS_MAX = 1024 };

struct location {
    char host[HOST_NAME_LENGTH_MAX + 1]; /* as written, without brackets or zone */
    char zone[RH_INTERFACE_MAX];         /* the device of a link-local address, or empty */
    struct address address;              /* always has the port; has a length only if `host` is a literal */
};

struct uri {
    char job[JOB_NAME_MAX + 1]; /* empty if there was no name */
    uint32_t rank;
    struct ib_address ib; /* without a queue pair if there was none */
    size_t count;
    struct location locations[]; /* the first is all zeros if there are none */
};

rh_status job_name_check(const char *job, rh_error *why);

/* Such as train.3. */
rh_status name_parse(const char *text, size_t length, char job[JOB_NAME_MAX + 1], uint32_t *rank,
                     rh_error *why);

/* One `host:port`, of which the port may be missing; it is then 0. */
rh_status location_parse(const char *text, struct location *location, rh_error *why);

/* Whether the text alone proves that it is on this host. */
bool location_is_loopback(const struct location *location);

/* The caller passes `*uri` to free(). */
rh_status uri_parse(const char *text, struct uri **uri, rh_error *why);

/* Whether another address may be added to one that is being written. */
bool uri_has_room(const struct text *uri);

/* Adds `tcp://host:port`, after a comma unless it is the first. */
void uri_add_location(struct text *uri, const char *host, uint16_t port);
