#include "fixture.h"

#include <stdlib.h>

enum { EXCHANGE_TAG = 0x7e57, ALLOCATIONS_MAX = 64 };

struct node node[NODES_MAX];
struct fi_info *info;
struct fid_fabric *fabric;
struct fid_domain *domain;
struct fid_av *av;

static char *allocations[ALLOCATIONS_MAX];
static size_t allocated;

int find_provider(void **state)
{
    (void)state;
    setenv("XDG_CONFIG_HOME", PROVIDER_FOLDER, 1); /* No key is installed there. */
    return setenv("FI_PROVIDER_PATH", PROVIDER_FOLDER, 1) || setenv("FI_PROVIDER", "railhead", 1) ||
           setenv("RAILHEAD_KEY", "a key for the provider", 1) || setenv("RAILHEAD_NETWORK_INCLUDE", "lo", 1);
}

struct fi_info *hints_for(uint64_t caps)
{
    struct fi_info *hints = fi_allocinfo();
    assert_non_null(hints);
    hints->caps = caps;
    return hints;
}

void open_domain(uint64_t caps)
{
    open_domain_with(hints_for(caps));
}

void open_domain_with(struct fi_info *hints)
{
    ok(fi_getinfo(VERSION, NULL, NULL, 0, hints, &info));
    fi_freeinfo(hints);
    ok(fi_fabric(info->fabric_attr, &fabric, NULL));
    ok(fi_domain(fabric, info, &domain, NULL));
    ok(fi_av_open(domain, &(struct fi_av_attr){.type = FI_AV_TABLE}, &av, NULL));
}

void open_node(int number, uint64_t bind_flags)
{
    struct node *one = &node[number];
    struct fi_cq_attr attr = {.format = FI_CQ_FORMAT_TAGGED, .wait_obj = FI_WAIT_FD};
    ok(fi_cq_open(domain, &attr, &one->tx, NULL));
    ok(fi_cq_open(domain, &attr, &one->rx, NULL));
    ok(fi_endpoint(domain, info, &one->ep, NULL));
    ok(fi_ep_bind(one->ep, &one->tx->fid, FI_TRANSMIT | bind_flags));
    ok(fi_ep_bind(one->ep, &one->rx->fid, FI_RECV | bind_flags));
    ok(fi_ep_bind(one->ep, &av->fid, 0));
    ok(fi_enable(one->ep));
    ok(fi_getname(&one->ep->fid, one->name, &(size_t){sizeof one->name}));
}

void close_node(int number)
{
    struct node *one = &node[number];
    if (!one->ep)
        return;
    ok(fi_close(&one->ep->fid));
    ok(fi_close(&one->tx->fid));
    ok(fi_close(&one->rx->fid));
    one->ep = NULL;
}

fi_addr_t insert(int number)
{
    fi_addr_t address;
    gives(1, fi_av_insert(av, node[number].name, 1, &address, 0, NULL));
    return address;
}

void open_nodes(int count)
{
    open_domain(0);
    for (int number = 0; number < count; number++) {
        open_node(number, 0);
        gives(number, insert(number));
    }
}

int close_all(void **state)
{
    (void)state;
    for (int number = 0; number < NODES_MAX; number++)
        close_node(number);
    while (allocated)
        free(allocations[--allocated]);
    if (!info)
        return 0;
    fi_freeinfo(info);
    info = NULL;
    return fi_close(&av->fid) || fi_close(&domain->fid) || fi_close(&fabric->fid);
}

struct completion check_next(struct fid_cq *cq, const void *context, int error, const char *file, int line)
{
    struct completion next = {0};
    ssize_t count = fi_cq_sreadfrom(cq, &next.entry, 1, &next.source, NULL, PATIENCE);
    if (count == -FI_EAVAIL)
        count = fi_cq_readerr(cq, &next.entry, 0);
    if (count != 1 || next.entry.err != error || next.entry.op_context != context) {
        print_error("read %zd, for %p, with error %d: %s\n", count, next.entry.op_context, next.entry.err,
                    fi_cq_strerror(cq, next.entry.prov_errno, next.entry.err_data, NULL, 0));
        _fail(file, line);
    }
    return next;
}

void exchange(int from, int to)
{
    const struct fi_msg_tagged message = {.addr = FI_ADDR_UNSPEC, .tag = EXCHANGE_TAG, .context = node};
    ok(fi_trecvmsg(node[to].ep, &message, FI_COMPLETION));
    ok(fi_tinject(node[from].ep, NULL, 0, (fi_addr_t)to, EXCHANGE_TAG));
    completes(node[to].rx, node);
}

char *pattern(size_t length, unsigned seed)
{
    assert_true(allocated < ALLOCATIONS_MAX);
    char *bytes = allocations[allocated++] = calloc(length + 1, 1);
    assert_non_null(bytes);
    for (size_t i = 0; seed && i < length; i += 1 + i / 4096)
        bytes[i] = (char)(seed + i % 251);
    return bytes;
}
