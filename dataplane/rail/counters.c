#include "dataplane/rail/counters.h"

#include <stdlib.h>
#include <string.h>

/* The closed rails of one kind of link on one interface. */
struct tally {
    struct list node;
    char interface[RH_INTERFACE_MAX];
    const struct link_kind *kind;
    bool is_first; /* of its interface */
    rh_counters counters;
};

static bool counts(const struct tally *tally, const struct link *link)
{
    return !strcmp(tally->kind->name, link->kind->name) && !strcmp(tally->interface, link->path.interface);
}

static struct tally *find(const struct dataplane *dp, const struct link *link)
{
    list_for_each (tally, &dp->rails.tallies, struct tally, node)
        if (counts(tally, link))
            return tally;
    return NULL;
}

bool counters_prepare(struct dataplane *dp, const struct link *link)
{
    if (find(dp, link))
        return true;
    struct tally *tally = malloc(sizeof *tally);
    if (!tally)
        return false;
    *tally = (struct tally){.kind = link->kind, .is_first = true};
    text_copy(tally->interface, sizeof tally->interface, link->path.interface);
    list_for_each (other, &dp->rails.tallies, struct tally, node)
        tally->is_first = tally->is_first && strcmp(other->interface, tally->interface) != 0;
    list_append(&dp->rails.tallies, &tally->node);
    return true;
}

static rh_counters *interface_counters(const struct rail *rail)
{
    return &find(rail->endpoint->dp, rail->link)->counters;
}

static void add_traffic(rh_counters *sum, const struct traffic *traffic)
{
    sum->bytes_sent += traffic->bytes_sent;
    sum->bytes_received += traffic->bytes_received;
    sum->writes += traffic->writes;
    sum->reads += traffic->reads;
}

void counters_open_rail(const struct rail *rail)
{
    rail->endpoint->counters.rails_opened++;
    interface_counters(rail)->rails_opened++;
}

void counters_fail_rail(const struct rail *rail)
{
    rail->endpoint->counters.rails_failed++;
    interface_counters(rail)->rails_failed++;
}

void counters_close_rail(const struct rail *rail)
{
    add_traffic(&rail->endpoint->counters, &rail->traffic);
    add_traffic(interface_counters(rail), &rail->traffic);
}

/* With a tally, only the rails that belong to it. */
static void add_open_rails(rh_counters *sum, const struct endpoint *endpoint, const struct tally *tally)
{
    list_for_each (rail, &endpoint->rails.all, struct rail, node) {
        if (!rail->link || (tally && !counts(tally, rail->link)))
            continue;
        add_traffic(sum, &rail->traffic);
        sum->rails++;
    }
}

static void add_closed_rails(rh_counters *sum, const rh_counters *own)
{
    add_traffic(sum, &(struct traffic){own->bytes_sent, own->bytes_received, own->writes, own->reads});
    sum->rails_opened += own->rails_opened;
    sum->rails_failed += own->rails_failed;
}

static void add_endpoint(rh_counters *sum, const struct endpoint *endpoint)
{
    const rh_counters *own = &endpoint->counters;
    add_closed_rails(sum, own);
    add_open_rails(sum, endpoint, NULL);
    sum->frames_resent += own->frames_resent;
    sum->messages_sent += own->messages_sent;
    sum->messages_received += own->messages_received;
    sum->puts += own->puts;
    sum->gets += own->gets;
    sum->atomics += own->atomics;
    sum->bytes_held += endpoint->tag.credit.held;
    sum->bytes_kept += endpoint->kept;
}

void counters_retire(const struct endpoint *endpoint)
{
    add_endpoint(&endpoint->dp->retired, endpoint);
}

void counters_of_peer(const struct dataplane *dp, rh_peer peer, rh_counters *counters)
{
    *counters = peer == RH_ALL_PEERS ? dp->retired : (rh_counters){0};
    const struct endpoint *one = endpoint_find(dp, peer);
    if (one)
        add_endpoint(counters, one);
    if (peer == RH_ALL_PEERS)
        list_for_each (endpoint, &dp->all, struct endpoint, in_all)
            add_endpoint(counters, endpoint);
}

static void add_tally(rh_counters *sum, const struct dataplane *dp, const struct tally *tally)
{
    add_closed_rails(sum, &tally->counters);
    list_for_each (endpoint, &dp->all, struct endpoint, in_all)
        add_open_rails(sum, endpoint, tally);
}

bool counters_of_interface(const struct dataplane *dp, size_t index, char name[RH_INTERFACE_MAX],
                           rh_counters *counters)
{
    list_for_each (first, &dp->rails.tallies, struct tally, node) {
        if (!first->is_first || index-- > 0)
            continue;
        text_copy(name, RH_INTERFACE_MAX, first->interface);
        *counters = (rh_counters){0};
        list_for_each (tally, &dp->rails.tallies, struct tally, node)
            if (!strcmp(tally->interface, name))
                add_tally(counters, dp, tally);
        return true;
    }
    return false;
}

bool counters_of_link(const struct dataplane *dp, size_t index, struct link_counters *link)
{
    list_for_each (tally, &dp->rails.tallies, struct tally, node) {
        if (index-- > 0)
            continue;
        *link = (struct link_counters){.interface = tally->interface, .link = tally->kind->name};
        add_tally(&link->counters, dp, tally);
        return true;
    }
    return false;
}

void counters_free(struct dataplane *dp)
{
    list_for_each (tally, &dp->rails.tallies, struct tally, node)
        free(tally);
}
