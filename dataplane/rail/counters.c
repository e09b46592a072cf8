#include "dataplane/rail/counters.h"

#include <stdlib.h>
#include <string.h>

struct interface {
    struct list node;
    char name[RH_INTERFACE_MAX];
    rh_counters counters;
};

static struct interface *find(const struct dataplane *dp, const struct link *link)
{
    list_for_each (interface, &dp->rails.interfaces, struct interface, node)
        if (!strcmp(interface->name, link->path.interface))
            return interface;
    return NULL;
}

bool counters_prepare(struct dataplane *dp, const struct link *link)
{
    if (find(dp, link))
        return true;
    struct interface *interface = calloc(1, sizeof *interface);
    if (!interface)
        return false;
    text_copy(interface->name, sizeof interface->name, link->path.interface);
    list_append(&dp->rails.interfaces, &interface->node);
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

/* With a name, only the rails on that interface. */
static void add_open_rails(rh_counters *sum, const struct endpoint *endpoint, const char *name)
{
    list_for_each (rail, &endpoint->rails.all, struct rail, node) {
        if (!rail->link || (name && strcmp(name, rail->link->path.interface) != 0))
            continue;
        add_traffic(sum, &rail->traffic);
        sum->rails++;
    }
}

static void add_endpoint(rh_counters *sum, const struct endpoint *endpoint)
{
    const rh_counters *own = &endpoint->counters;
    add_traffic(sum, &(struct traffic){own->bytes_sent, own->bytes_received, own->writes, own->reads});
    add_open_rails(sum, endpoint, NULL);
    sum->rails_opened += own->rails_opened;
    sum->rails_failed += own->rails_failed;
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

bool counters_of_interface(const struct dataplane *dp, size_t index, char name[RH_INTERFACE_MAX],
                           rh_counters *counters)
{
    list_for_each (interface, &dp->rails.interfaces, struct interface, node) {
        if (index-- > 0)
            continue;
        text_copy(name, RH_INTERFACE_MAX, interface->name);
        *counters = interface->counters;
        list_for_each (endpoint, &dp->all, struct endpoint, in_all)
            add_open_rails(counters, endpoint, interface->name);
        return true;
    }
    return false;
}

void counters_free(struct dataplane *dp)
{
    list_for_each (interface, &dp->rails.interfaces, struct interface, node)
        free(interface);
}
