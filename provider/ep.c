#include "ep.h"

#include "bootstrap/job_key.h"
#include "cq.h"
#include "info.h"
#include "mr.h"
#include "transfer.h"

#include <inttypes.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_collective.h>
#include <rdma/providers/fi_log.h>
#include <stdio.h>
#include <stdlib.h>

static struct ep *ep_of_fid(struct fid *fid)
{
    return container_of(fid, struct ep, fid.fid);
}

/* ---- The Railhead context behind an endpoint ---- */

/* Only a stopped peer can use up this time, since one without a path fails at timeouts.peer. */
enum { CLOSE_TIMEOUT_MS = 60000 };

void ep_define_parameters(void)
{
    fi_param_define(&provider, "report", FI_PARAM_BOOL,
                    "Write each endpoint's counters to stderr when it is closed (default: no)");
}

static long launcher_rank(void)
{
    static const char *const variables[] = {"PMIX_RANK", "PMI_RANK", "RAILHEAD_RANK", "SLURM_PROCID"};
    for (size_t i = 0; i < count_of(variables); i++) {
        const char *value = getenv(variables[i]);
        if (value)
            return strtol(value, NULL, 10);
    }
    return -1;
}

static rh_status context_init(const struct name *name, const char *key, rh_context **rh, rh_error *why)
{
    char job[NAME_JOB_MAX];
    char settings[2][256];
    name_job(name, job);
    snprintf(settings[0], sizeof settings[0], "job=%s", job);
    snprintf(settings[1], sizeof settings[1], "key=%s", key ? key : "");
    const rh_options options = {
        .flags = RH_NO_JOB | RH_NEED_JOB_KEY,
        .settings = (const char *[]){settings[0], key ? settings[1] : NULL, NULL},
    };
    return rh_init(&options, rh, why);
}

/* Returns 0 or a negative error. Failures go to stderr, since libfabric has only a number for them, and by
 * default no log. */
static int context_open(rh_context **rh, struct name *name)
{
    if (!name_generate(name, launcher_rank()))
        return -errno;
    rh_error why;
    rh_status status = context_init(name, NULL, rh, &why);
    const char *key;
    if (status == RH_DENIED && job_key_has_launcher() && job_key_agree(&key, &why) == RH_OK)
        status = context_init(name, key, rh, &why);
    if (status != RH_OK) {
        fprintf(stderr, PROVIDER_NAME ": cannot open an endpoint: %s\n", why.message);
        return status == RH_DENIED ? -FI_ENOKEY : -provider_errno(status);
    }
    if (name_add_addresses(name, rh_uri(*rh)))
        return 0;
    fprintf(stderr, PROVIDER_NAME ": no address of %s fits in an endpoint's name; advertise a shorter one\n",
            rh_uri(*rh));
    rh_finalize(*rh, 0, NULL);
    return -FI_EADDRNOTAVAIL;
}

/* Prints one line of JSON in one write, since all ranks share stderr. */
static void report(rh_context *rh)
{
    rh_counters counters;
    char *line = NULL;
    size_t length;
    FILE *out =
        rh_peer_counters(rh, RH_ALL_PEERS, &counters) == RH_OK ? open_memstream(&line, &length) : NULL;
    if (!out)
        return;
    fprintf(out,
            "{\"railhead\": \"%s\", \"messages_sent\": %" PRIu64 ", \"messages_received\": %" PRIu64
            ", \"puts\": %" PRIu64 ", \"gets\": %" PRIu64 ", \"atomics\": %" PRIu64
            ", \"rails_opened\": %" PRIu64 ", \"rails_failed\": %" PRIu64 ", \"frames_resent\": %" PRIu64
            ", \"bytes_sent\": %" PRIu64,
            rh_name(rh), counters.messages_sent, counters.messages_received, counters.puts, counters.gets,
            counters.atomics, counters.rails_opened, counters.rails_failed, counters.frames_resent,
            counters.bytes_sent);
    char interface[RH_INTERFACE_MAX];
    for (size_t i = 0; rh_interface_counters(rh, i, interface, &counters) == RH_OK; i++) {
        fputs(", \"bytes_sent_by_", out);
        for (const unsigned char *at = (unsigned char *)interface; *at; at++)
            fprintf(out, *at < ' ' || *at == '"' || *at == '\\' ? "\\u%04x" : "%c", *at);
        fprintf(out, "\": %" PRIu64, counters.bytes_sent);
    }
    fputs("}\n", out);
    if (!fclose(out))
        fputs(line, stderr);
    free(line);
}

/* Delivers what was sent. Callbacks run meanwhile. */
static void context_close(rh_context *rh)
{
    int wanted = 0;
    if (!fi_param_get_bool(&provider, "report", &wanted) && wanted)
        report(rh);
    rh_error why;
    rh_status status = rh_finalize(rh, CLOSE_TIMEOUT_MS, &why);

    /* No queue is left to take an entry. A peer that has closed, though, wanted nothing more. */
    if (status == RH_PEER_LEFT)
        FI_WARN(&provider, FI_LOG_EP_CTRL, "%s\n", why.message);
    else if (status != RH_OK)
        fprintf(stderr, PROVIDER_NAME ": closing an endpoint: %s\n", why.message);
}

/* ---- Setting up ---- */

static void bind_direction(struct direction *direction, struct cq *cq, uint64_t flags)
{
    direction->cq = cq;
    direction->selective = flags & FI_SELECTIVE_COMPLETION;
    cq->refcount++;
}

static int bind_cq(struct ep *ep, struct cq *cq, uint64_t flags)
{
    if (flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION) || !(flags & (FI_TRANSMIT | FI_RECV)))
        return -FI_EBADFLAGS;
    if (cq->domain != ep->domain || (flags & FI_TRANSMIT && ep->tx.cq) || (flags & FI_RECV && ep->rx.cq))
        return -FI_EINVAL;
    if (flags & FI_TRANSMIT)
        bind_direction(&ep->tx, cq, flags);
    if (flags & FI_RECV)
        bind_direction(&ep->rx, cq, flags);
    return 0;
}

static int bind_av(struct ep *ep, struct av *av)
{
    if (av->domain != ep->domain || ep->av)
        return -FI_EINVAL;
    ep->av = av;
    av->refcount++;
    return 0;
}

static int ep_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
    struct ep *ep = ep_of_fid(fid);
    int error = other->fclass == FI_CLASS_EQ ? 0 : -FI_EINVAL;
    domain_lock(ep->domain);
    if (ep->state != EP_NEW)
        error = -FI_EOPBADSTATE;
    else if (other->fclass == FI_CLASS_CQ)
        error = bind_cq(ep, container_of(other, struct cq, fid.fid), flags);
    else if (other->fclass == FI_CLASS_AV)
        error = bind_av(ep, container_of(other, struct av, fid.fid));
    domain_unlock(ep->domain);
    return error;
}

static int ep_enable(struct ep *ep)
{
    if (!ep->av)
        return -FI_ENOAV;
    if (!ep->tx.cq && !ep->rx.cq && ep->caps & (FI_SEND | FI_RECV))
        return -FI_ENOCQ;
    ep->state = EP_ENABLED;
    return -provider_errno(rma_listen(ep));
}

static int access_flags(struct ep *ep, int command, uint64_t *flags)
{
    uint64_t which = *flags & (FI_TRANSMIT | FI_RECV);
    if (which != FI_TRANSMIT && which != FI_RECV)
        return -FI_EINVAL;
    struct direction *direction = which == FI_TRANSMIT ? &ep->tx : &ep->rx;
    if (command == FI_GETOPSFLAG)
        *flags = direction->flags;
    else if (*flags & ~which & ~(which == FI_TRANSMIT ? INFO_TX_FLAGS : INFO_RX_FLAGS))
        return -FI_EBADFLAGS;
    else
        direction->flags = *flags & ~which;
    return 0;
}

static int ep_control(struct fid *fid, int command, void *argument)
{
    struct ep *ep = ep_of_fid(fid);
    int error = -FI_ENOSYS;
    domain_lock(ep->domain);
    if (command == FI_ENABLE)
        error = ep_enable(ep);
    else if (command == FI_GETOPSFLAG || command == FI_SETOPSFLAG)
        error = access_flags(ep, command, argument);
    domain_unlock(ep->domain);
    return error;
}

static int ep_getname(struct fid *fid, void *name, size_t *capacity)
{
    return provider_copy_out(name, capacity, &ep_of_fid(fid)->name, sizeof(struct name)) ? 0 : -FI_ETOOSMALL;
}

static int ep_getopt(struct fid *fid, int level, int option, void *value, size_t *size)
{
    (void)fid, (void)level, (void)option, (void)value, (void)size;
    return -FI_ENOPROTOOPT;
}

static int ep_setopt(struct fid *fid, int level, int option, const void *value, size_t size)
{
    (void)fid, (void)level, (void)option, (void)value, (void)size;
    return -FI_ENOPROTOOPT;
}

static ssize_t ep_cancel(struct fid *fid, void *context)
{
    struct ep *ep = ep_of_fid(fid);
    struct operation *operation;
    domain_lock(ep->domain);
    TAILQ_FOREACH (operation, &ep->pending, node)
        if (operation->entry.op_context == context)
            break;
    if (operation && context)
        rh_cancel(ep->rh, operation->request);
    domain_unlock(ep->domain);
    return 0;
}

/* ---- Beginning and end ---- */

static int enter_domain(struct ep *ep)
{
    struct domain *domain = ep->domain;
    domain->refcount++;
    pthread_rwlock_wrlock(&domain->eps_lock);
    domain_lock(domain);
    LIST_INSERT_HEAD(&domain->eps, ep, node);
    int error = mr_register_all(ep);
    if (!error)
        error = cq_watch_ep(ep);
    domain_unlock(domain);
    pthread_rwlock_unlock(&domain->eps_lock);
    return error;
}

/* A send that nothing has matched would hold up the close, and libfabric says to discard it. Injected data
 * has been promised to the peer, and stays, as do writes. */
static void leave_domain(struct ep *ep)
{
    struct domain *domain = ep->domain;
    pthread_rwlock_wrlock(&domain->eps_lock);
    domain_lock(domain);
    ep->state = EP_CLOSING;
    LIST_REMOVE(ep, node);
    mr_deregister_all(ep);
    cq_unwatch_ep(ep);
    struct operation *operation;
    TAILQ_FOREACH (operation, &ep->pending, node)
        if (!operation->copy && !(operation->entry.flags & FI_WRITE))
            rh_cancel(ep->rh, operation->request);
    domain_unlock(domain);
    pthread_rwlock_unlock(&domain->eps_lock);
}

static int ep_close(struct fid *fid)
{
    struct ep *ep = ep_of_fid(fid);
    leave_domain(ep);
    context_close(ep->rh);
    domain_lock(ep->domain);
    operation_recycle_all(ep->domain, &ep->pending);
    domain_unlock(ep->domain);
    if (ep->tx.cq)
        ep->tx.cq->refcount--;
    if (ep->rx.cq)
        ep->rx.cq->refcount--;
    if (ep->av)
        ep->av->refcount--;
    ep->domain->refcount--;
    peers_free(&ep->peers);
    free(ep);
    return 0;
}

static struct fi_ops fid_ops = FID_OPS(ep_close, ep_bind, ep_control);

static struct fi_ops_ep ep_ops = {
    sizeof ep_ops, ep_cancel, ep_getopt, ep_setopt, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED,
};

static struct fi_ops_cm cm_ops = {
    sizeof cm_ops, UNSUPPORTED, ep_getname,  UNSUPPORTED, UNSUPPORTED,
    UNSUPPORTED,   UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED,
};

static struct fi_ops_collective collective_ops = {
    sizeof collective_ops, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED,
    UNSUPPORTED,           UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED,
};

int ep_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **fid, void *context)
{
    if (!info || !info_fits(info))
        return -FI_EINVAL;
    struct ep *ep = malloc(sizeof *ep);
    if (!ep)
        return -FI_ENOMEM;
    *ep = (struct ep){
        .fid = {{FI_CLASS_EP, context, &fid_ops},
                &ep_ops,
                &cm_ops,
                &msg_ops,
                &rma_ops,
                &tagged_ops,
                &atomic_ops,
                &collective_ops},
        .domain = container_of(domain, struct domain, fid),
        .caps = info->caps,
        .tx.flags = info->tx_attr ? info->tx_attr->op_flags : 0,
        .rx.flags = info->rx_attr ? info->rx_attr->op_flags : 0,
        .pending = TAILQ_HEAD_INITIALIZER(ep->pending),
    };
    int error =
        peers_init(&ep->peers, info->caps & FI_SOURCE) ? context_open(&ep->rh, &ep->name) : -FI_ENOMEM;
    if (error) {
        peers_free(&ep->peers);
        free(ep);
        return error;
    }
    rh_limits limits;
    rh_context_limits(ep->rh, &limits);
    ep->copy_limit = limits.copy_limit;
    error = enter_domain(ep);
    if (error)
        ep_close(&ep->fid.fid);
    else
        *fid = &ep->fid;
    return error;
}
