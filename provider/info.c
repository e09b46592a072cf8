#include "info.h"

#include "bootstrap/name.h"

#include <rdma/providers/fi_log.h>
#include <stdlib.h>
#include <string.h>

#define MESSAGES (FI_MSG | FI_TAGGED)
#define MESSAGE_WAYS (FI_SEND | FI_RECV)
#define ACCESSES (FI_RMA | FI_ATOMIC)
#define ACCESS_WAYS (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define REACH (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define TRANSMIT_CAPS (MESSAGES | ACCESSES | FI_SEND | FI_READ | FI_WRITE)
#define RECEIVE_CAPS                                                                                         \
    (MESSAGES | ACCESSES | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_DIRECTED_RECV | FI_SOURCE)
#define ALL_CAPS (TRANSMIT_CAPS | RECEIVE_CAPS | REACH | FI_REMOTE_CQ_DATA)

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
           HOLDS(within(tx->msg_order, FI_ORDER_SAS)) && HOLDS(tx->comp_order == FI_ORDER_NONE) &&
           HOLDS(tx->inject_size <= INFO_INJECT_SIZE) && HOLDS(tx->size <= INFO_QUEUE_SIZE) &&
           HOLDS(tx->iov_limit <= INFO_IOV_LIMIT) && HOLDS(tx->rma_iov_limit <= 1);
}

static bool receive_fits(const struct fi_rx_attr *rx)
{
    return HOLDS(within(rx->caps, ALL_CAPS)) && HOLDS(within(rx->op_flags, INFO_RX_FLAGS)) &&
           HOLDS(within(rx->msg_order, FI_ORDER_SAS)) && HOLDS(rx->comp_order == FI_ORDER_NONE) &&
           HOLDS(rx->iov_limit <= INFO_IOV_LIMIT);
}

static bool endpoint_fits(const struct fi_ep_attr *ep)
{
    return HOLDS(ep->type == FI_EP_UNSPEC || ep->type == FI_EP_RDM) &&
           HOLDS(ep->protocol == FI_PROTO_UNSPEC) && HOLDS(ep->max_msg_size <= PTRDIFF_MAX) &&
           HOLDS(!ep->max_order_raw_size && !ep->max_order_war_size && !ep->max_order_waw_size) &&
           HOLDS(ep->mem_tag_format >> INFO_TAG_BITS == 0) &&
           HOLDS(ep->tx_ctx_cnt <= 1 && ep->rx_ctx_cnt <= 1) && HOLDS(!ep->auth_key_size);
}

static bool domain_fits(const struct fi_domain_attr *domain)
{
    return HOLDS(is_ours(domain->name)) && HOLDS(within(domain->caps, REACH)) &&
           HOLDS(domain->mr_key_size <= sizeof(uint64_t)) && HOLDS(domain->mr_iov_limit <= 1) &&
           HOLDS(domain->cq_data_size <= sizeof(uint32_t)) && HOLDS(!domain->cntr_cnt) &&
           HOLDS(domain->max_ep_tx_ctx <= 1 && domain->max_ep_rx_ctx <= 1) &&
           HOLDS(!domain->max_ep_stx_ctx && !domain->max_ep_srx_ctx) && HOLDS(!domain->auth_key_size);
}

bool info_fits(const struct fi_info *hints)
{
    bool basic_regions = hints->domain_attr && hints->domain_attr->mr_mode == FI_MR_BASIC;
    return HOLDS(within(hints->caps, ALL_CAPS)) && HOLDS(hints->addr_format == FI_FORMAT_UNSPEC) &&
           HOLDS(!hints->src_addr) &&
           HOLDS(!hints->dest_addr || hints->dest_addrlen == sizeof(struct name)) && HOLDS(!basic_regions) &&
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
        .msg_order = FI_ORDER_SAS,
        .inject_size = INFO_INJECT_SIZE,
        .size = INFO_QUEUE_SIZE,
        .iov_limit = INFO_IOV_LIMIT,
        .rma_iov_limit = 1,
    };
    *info->rx_attr = (struct fi_rx_attr){
        .caps = info->caps & RECEIVE_CAPS,
        .op_flags = hints->rx_attr ? hints->rx_attr->op_flags : 0,
        .msg_order = FI_ORDER_SAS,
        .size =
            hints->rx_attr && hints->rx_attr->size > INFO_QUEUE_SIZE ? hints->rx_attr->size : INFO_QUEUE_SIZE,
        .iov_limit = INFO_IOV_LIMIT,
    };
    *info->ep_attr = (struct fi_ep_attr){
        .type = FI_EP_RDM,
        .max_msg_size = PTRDIFF_MAX,
        .mem_tag_format = hints->ep_attr && hints->ep_attr->mem_tag_format ? hints->ep_attr->mem_tag_format
                                                                           : ANY_TAG_FORMAT,
        .tx_ctx_cnt = 1,
        .rx_ctx_cnt = 1,
    };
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
        .mr_mode = asked->mr_mode == FI_MR_SCALABLE ? FI_MR_SCALABLE : 0,
        .mr_key_size = sizeof(uint64_t),
        .cq_data_size = sizeof(uint32_t),
        .cq_cnt = OBJECTS_MAX,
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

static bool copy_destination(struct fi_info *info, const struct fi_info *hints)
{
    if (!hints->dest_addr)
        return true;
    info->dest_addr = malloc(hints->dest_addrlen);
    if (info->dest_addr)
        memcpy(info->dest_addr, hints->dest_addr, info->dest_addrlen = hints->dest_addrlen);
    return info->dest_addr;
}

/* An endpoint's name is more than a host and a port, so there is no answer for a node or a service. */
int info_get(uint32_t version, const char *node, const char *service, uint64_t flags,
             const struct fi_info *hints, struct fi_info **info)
{
    (void)flags;
    static const struct fi_info no_hints;
    static const struct fi_domain_attr any_domain;
    hints = hints ? hints : &no_hints;
    *info = NULL;
    if (!HOLDS(version >= FI_VERSION(1, 5)) || !HOLDS(!node && !service) || !info_fits(hints))
        return -FI_ENODATA;
    struct fi_info *offer = fi_allocinfo();
    if (!offer)
        return -FI_ENOMEM;
    offer->caps = grant(hints->caps);
    describe_endpoint(offer, hints);
    describe_domain(offer->domain_attr, hints->domain_attr ? hints->domain_attr : &any_domain);
    offer->fabric_attr->name = strdup(PROVIDER_NAME);
    if (!offer->domain_attr->name || !offer->fabric_attr->name || !copy_destination(offer, hints)) {
        fi_freeinfo(offer);
        return -FI_ENOMEM;
    }
    *info = offer;
    return 0;
}
