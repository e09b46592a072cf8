/* libfabric, by tagged messages on a reliable endpoint, injected where they fit. FI_PROVIDER chooses the
 * link. */
#include "../contender.h"

#include <err.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>
#include <stdlib.h>

static struct fid_ep *endpoint;
static struct fid_cq *completions;
static fi_addr_t other;
static size_t inject_size;

static void check(ssize_t result)
{
    if (result < 0)
        errx(EXIT_FAILURE, "%s", fi_strerror((int)-result));
}

static int reap(void)
{
    struct fi_cq_entry entries[METHOD_WINDOW];
    ssize_t count = fi_cq_read(completions, entries, METHOD_WINDOW);
    if (count == -FI_EAGAIN)
        return 0;
    check(count);
    return (int)count;
}

static bool is_injected(const struct transfer *one)
{
    return one->sends && one->size <= inject_size;
}

static ssize_t start(const struct transfer *one, void *context)
{
    if (is_injected(one))
        return fi_tinject(endpoint, one->buffer, one->size, other, 0);
    if (one->sends)
        return fi_tsend(endpoint, one->buffer, one->size, NULL, other, 0, context);
    return fi_trecv(endpoint, one->buffer, one->size, NULL, FI_ADDR_UNSPEC, 0, 0, context);
}

static void transfer(const struct transfer *list, int count)
{
    static struct fi_context2 contexts[METHOD_WINDOW];
    int owed = 0;
    for (int i = 0; i < count; i++) {
        ssize_t result;
        while ((result = start(&list[i], &contexts[i])) == -FI_EAGAIN)
            owed -= reap();
        check(result);
        owed += !is_injected(&list[i]);
    }
    while (owed > 0)
        owed -= reap();
}

static struct fi_info *choose_provider(void)
{
    struct fi_info *hints = fi_allocinfo();
    struct fi_info *info;
    hints->caps = FI_TAGGED;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
    check(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info));
    return info;
}

static void open_endpoint(struct fi_info *info)
{
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *addresses;
    check(fi_fabric(info->fabric_attr, &fabric, NULL));
    check(fi_domain(fabric, info, &domain, NULL));
    check(fi_av_open(domain, &(struct fi_av_attr){.type = FI_AV_TABLE}, &addresses, NULL));
    check(fi_cq_open(domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_CONTEXT}, &completions, NULL));
    check(fi_endpoint(domain, info, &endpoint, NULL));
    check(fi_ep_bind(endpoint, &addresses->fid, 0));
    check(fi_ep_bind(endpoint, &completions->fid, FI_TRANSMIT | FI_RECV));
    check(fi_enable(endpoint));
    inject_size = info->tx_attr->inject_size;

    char mine[256] = "";
    char theirs[sizeof mine];
    check(fi_getname(&endpoint->fid, mine, &(size_t){sizeof mine}));
    contender_swap(mine, sizeof mine, theirs, sizeof theirs);
    check(fi_av_insert(addresses, theirs, 1, &other, 0, NULL));
}

int main(int argc, char **argv)
{
    int rank = contender_fork();
    open_endpoint(choose_provider());
    contender_main(&(struct contender){.rank = rank, .size = 2, .transfer = transfer}, argc, argv);
    contender_swap("", 1, &(char){0}, 1);
    return fi_close(&endpoint->fid) ? EXIT_FAILURE : EXIT_SUCCESS;
}
