#include "info.h"

#include "bootstrap/address.h"

#include <netdb.h>
#include <rdma/providers/fi_log.h>
#include <stdlib.h>
#include <string.h>

#define MESSAGES (FI_MSG | FI_TAGGED)
#define MESSAGE_WAYS (FI_SEND | FI_RECV)
#define ACCESSES (FI_RMA | FI_ATOMIC)
#define ACCESS_WAYS (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define REACH (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define TRANSMIT_CAPS (MESSAGES | ACCESSES | FI_SEND | FI_READ | FI_WRITE | FI_FENCE)
#define RECEIVE_CAPS                                                                                         \
    (MESSAGES | ACCESSES | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_DIRECTED_RECV | FI_SOURCE |       \
     FI_MULTI_RECV)
#define ALL_CAPS (TRANSMIT_CAPS | RECEIVE_CAPS | REACH | FI_REMOTE_CQ_DATA)

#define ORDERS                                                                                               \
    (FI_ORDER_SAS | FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW)

/* Alternating bits say that a tag has no structure. */
#define ANY_TAG_FORMAT (UINT64_C(0xaaaaaaaaaaaaaaaa) >> (64 - INFO_TAG_BITS))

enum { OBJECTS_MAX = 65536 }; /* Only memory and descriptors limit them. */

static bool holds(bool condition, const char *text)
{
    if (!condition)
        FI_INFO(&provider, FI_LOG_CORE, "the hints do not fit, since this does not hold: %s\n", text);
    return condition;
}
#define HOLDS(condition) holds(condition, #condition)

static bool within(uint64_t bits, uint64_t allowed)
{
    return !(bits & ~allowed);
}

static bool is_ours(const char *name)
{
    return !name || !strcmp(name, PROVIDER_NAME);
}

static bool transmit_fits(const struct fi_tx_attr *tx)
{
    return HOLDS(within(tx->caps, ALL_CAPS)) && HOLDS(within(tx->op_flags, INFO_TX_FLAGS)) &&
           HOLDS(within(tx->msg_order, ORDERS)) && HOLDS(!tx->comp_order) &&
           HOLDS(tx->inject_size <= INFO_INJECT_SIZE) && HOLDS(tx->size <= INFO_QUEUE_SIZE) &&
           HOLDS(tx->iov_limit <= INFO_IOV_LIMIT) && HOLDS(tx->rma_iov_limit <= 1);
}

static bool receive_fits(const struct fi_rx_attr *rx)
{
    return HOLDS(within(rx->caps, ALL_CAPS)) && HOLDS(within(rx->op_flags, INFO_RX_FLAGS)) &&
           HOLDS(within(rx->msg_order, ORDERS)) && HOLDS(!rx->comp_order) &&
           HOLDS(rx->iov_limit <= INFO_IOV_LIMIT);
}

static bool endpoint_fits(const struct fi_ep_attr *ep)
{
    return HOLDS(ep->type == FI_EP_UNSPEC || ep->type == FI_EP_RDM) &&
           HOLDS(ep->protocol == FI_PROTO_UNSPEC) && HOLDS(ep->max_msg_size <= PTRDIFF_MAX) &&
           HOLDS(ep->max_order_raw_size <= RH_ACCUMULATE_MAX) &&
           HOLDS(ep->max_order_war_size <= RH_ACCUMULATE_MAX) &&
           HOLDS(ep->max_order_waw_size <= RH_ACCUMULATE_MAX) &&
           HOLDS(ep->mem_tag_format >> INFO_TAG_BITS == 0) &&
           HOLDS(ep->tx_ctx_cnt <= 1 && ep->rx_ctx_cnt <= 1) && HOLDS(!ep->auth_key_size);
}

static bool domain_fits(const struct fi_domain_attr *domain)
{
    return HOLDS(is_ours(domain->name)) && HOLDS(within(domain->caps, REACH)) &&
           HOLDS(domain->mr_key_size <= sizeof(uint64_t)) && HOLDS(domain->mr_iov_limit <= 1) &&
           HOLDS(domain->cq_data_size <= sizeof(uint32_t)) &&
           HOLDS(domain->max_ep_tx_ctx <= 1 && domain->max_ep_rx_ctx <= 1) &&
           HOLDS(!domain->max_ep_stx_ctx && !domain->max_ep_srx_ctx) && HOLDS(!domain->auth_key_size);
}

static bool is_address(uint32_t format, const void *address, size_t length)
{
    union address padded = {0};
    struct name name;
    memcpy(&padded, address, MIN(length, sizeof padded));
    return address_to_name(format, &padded, &name) == length &&
           name_location(&name, 0, &(struct name_location){0});
}

bool info_fits(const struct fi_info *hints)
{
    return HOLDS(within(hints->caps, ALL_CAPS)) && HOLDS(address_format_is_known(hints->addr_format)) &&
           HOLDS(!hints->src_addr || is_address(hints->addr_format, hints->src_addr, hints->src_addrlen)) &&
           HOLDS(!hints->dest_addr ||
                 is_address(hints->addr_format, hints->dest_addr, hints->dest_addrlen)) &&
           (!hints->tx_attr || transmit_fits(hints->tx_attr)) &&
           (!hints->rx_attr || receive_fits(hints->rx_attr)) &&
           (!hints->ep_attr || endpoint_fits(hints->ep_attr)) &&
           (!hints->domain_attr || domain_fits(hints->domain_attr)) &&
           (!hints->fabric_attr || HOLDS(is_ours(hints->fabric_attr->name)));
}

/* A kind of transfer that is asked for without a direction has them all. */
static uint64_t grant(uint64_t asked)
{
    uint64_t caps = asked ? asked | REACH : ALL_CAPS & ~FI_REMOTE_CQ_DATA;
    if (!(caps & (MESSAGES | ACCESSES)))
        caps |= MESSAGES | ACCESSES;
    if (caps & MESSAGES && !(caps & MESSAGE_WAYS))
        caps |= MESSAGE_WAYS;
    if (caps & ACCESSES && !(caps & ACCESS_WAYS))
        caps |= ACCESS_WAYS;
    return caps;
}

static void describe_endpoint(struct fi_info *info, const struct fi_info *hints)
{
    *info->tx_attr = (struct fi_tx_attr){
        .caps = info->caps & TRANSMIT_CAPS,
        .op_flags = FI_INJECT_COMPLETE | (hints->tx_attr ? hints->tx_attr->op_flags : 0),
        .msg_order = ORDERS,
        .inject_size = INFO_INJECT_SIZE,
        .size = INFO_QUEUE_SIZE,
        .iov_limit = INFO_IOV_LIMIT,
        .rma_iov_limit = 1,
    };
    *info->rx_attr = (struct fi_rx_attr){
        .caps = info->caps & RECEIVE_CAPS,
        .op_flags = hints->rx_attr ? hints->rx_attr->op_flags : 0,
        .msg_order = ORDERS,
        .size =
            hints->rx_attr && hints->rx_attr->size > INFO_QUEUE_SIZE ? hints->rx_attr->size : INFO_QUEUE_SIZE,
        .iov_limit = INFO_IOV_LIMIT,
    };
    *info->ep_attr = (struct fi_ep_attr){
        .type = FI_EP_RDM,
        .max_msg_size = PTRDIFF_MAX,
        .max_order_raw_size = RH_ACCUMULATE_MAX,
        .max_order_war_size = RH_ACCUMULATE_MAX,
        .max_order_waw_size = RH_ACCUMULATE_MAX,
        .mem_tag_format = hints->ep_attr && hints->ep_attr->mem_tag_format ? hints->ep_attr->mem_tag_format
                                                                           : ANY_TAG_FORMAT,
        .tx_ctx_cnt = 1,
        .rx_ctx_cnt = 1,
    };
}

/* The provider needs no mode. But an application that can use virtual addresses gets them, since its windows
 * then need no exchange of base addresses. */
static int choose_mr_mode(int offered)
{
    return offered == INFO_MR_BASIC || offered == INFO_MR_SCALABLE ? offered : offered & FI_MR_VIRT_ADDR;
}

/* Some applications insist on getting exactly the threading and progress that they asked for. */
static void describe_domain(struct fi_domain_attr *domain, const struct fi_domain_attr *asked)
{
    *domain = (struct fi_domain_attr){
        .name = strdup(PROVIDER_NAME),
        .threading = asked->threading ? asked->threading : FI_THREAD_SAFE,
        .control_progress = asked->control_progress ? asked->control_progress : FI_PROGRESS_AUTO,
        .data_progress = asked->data_progress ? asked->data_progress : FI_PROGRESS_AUTO,
        .resource_mgmt = FI_RM_ENABLED,
        .av_type = asked->av_type,
        .mr_mode = choose_mr_mode(asked->mr_mode),
        .mr_key_size = sizeof(uint64_t),
        .cq_data_size = sizeof(uint32_t),
        .cq_cnt = OBJECTS_MAX,
        .cntr_cnt = OBJECTS_MAX,
        .ep_cnt = OBJECTS_MAX,
        .tx_ctx_cnt = OBJECTS_MAX,
        .rx_ctx_cnt = OBJECTS_MAX,
        .max_ep_tx_ctx = 1,
        .max_ep_rx_ctx = 1,
        .mr_iov_limit = 1,
        .caps = REACH,
        .max_err_data = RH_DIAGNOSIS_MAX,
        .mr_cnt = OBJECTS_MAX,
    };
}

struct names {
    struct name source;
    struct name destination; /* This is all zeros if there is none. */
};

/* The source is a wildcard unless it is given. */
static bool find_names(const char *node, const char *service, uint64_t flags, const struct fi_info *hints,
                       struct names *names)
{
    int family = address_format_family(hints->addr_format);
    *names = (struct names){0};
    if (hints->src_addr)
        address_to_name(hints->addr_format, hints->src_addr, &names->source);
    else
        name_resolve(&names->source, NULL, "0", AI_PASSIVE, family);
    if (hints->dest_addr)
        address_to_name(hints->addr_format, hints->dest_addr, &names->destination);
    int how = (flags & FI_SOURCE ? AI_PASSIVE : 0) | (flags & FI_NUMERICHOST ? AI_NUMERICHOST : 0);
    return (!node && !service) ||
           name_resolve(flags & FI_SOURCE ? &names->source : &names->destination, node, service, how, family);
}

static bool copy_address(uint32_t format, const struct name *name, void **to, size_t *length)
{
    union address address;
    *length =
        name_location(name, 0, &(struct name_location){0}) ? address_from_name(format, name, &address) : 0;
    *to = *length ? malloc(*length) : NULL;
    if (*to)
        memcpy(*to, &address, *length);
    return *to || !*length;
}

int info_get(uint32_t version, const char *node, const char *service, uint64_t flags,
             const struct fi_info *hints, struct fi_info **info)
{
    static const struct fi_info no_hints;
    static const struct fi_domain_attr any_domain;
    hints = hints ? hints : &no_hints;
    *info = NULL;
    struct names names;
    if (!info_fits(hints) || !HOLDS(find_names(node, service, flags, hints, &names)))
        return -FI_ENODATA;
    struct fi_info *offer = fi_allocinfo();
    if (!offer)
        return -FI_ENOMEM;
    offer->caps = grant(hints->caps);
    offer->addr_format = hints->addr_format;
    describe_endpoint(offer, hints);
    describe_domain(offer->domain_attr, hints->domain_attr ? hints->domain_attr : &any_domain);
    if (version < FI_VERSION(1, 5) && offer->domain_attr->mr_mode != INFO_MR_BASIC)
        offer->domain_attr->mr_mode = INFO_MR_SCALABLE;
    offer->fabric_attr->name = strdup(PROVIDER_NAME);
    if (!offer->domain_attr->name || !offer->fabric_attr->name ||
        !copy_address(offer->addr_format, &names.source, &offer->src_addr, &offer->src_addrlen) ||
        !copy_address(offer->addr_format, &names.destination, &offer->dest_addr, &offer->dest_addrlen)) {
        fi_freeinfo(offer);
        return -FI_ENOMEM;
    }
    *info = offer;
    return 0;
}
