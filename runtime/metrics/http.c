#include "runtime/metrics/http.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "base/thread.h"
#include "oob/core/address.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

/* Callers prove nothing, so they may hold little of what the job needs. */
enum { CONNECTIONS_MAX = 16, HEADER_BYTES_MAX = 16 * 1024, IDLE_SECONDS = 10, PAUSE_MICROSECONDS = 100000 };

static struct http_server {
    unsigned users;
    collect_reports_fn *collect;
    int socket;
    int stop_fd;
    struct event_base *loop;
    struct event *stop;
    struct event *resume;
    struct evhttp *http;
    struct evconnlistener *listener; /* evhttp's */
    pthread_t thread;
    struct bufferevent *newest;                             /* of a connection that is not in the list yet */
    struct evhttp_connection *connections[CONNECTIONS_MAX]; /* the oldest first */
    size_t count;
} server;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* ---- Answering ---- */

static int write_metrics(struct text *out, const struct context_report *reports, size_t count)
{
    struct metrics_source *sources = calloc(count + 1, sizeof *sources);
    for (size_t i = 0; sources && i < count; i++)
        sources[i] = (struct metrics_source){reports[i].process, reports[i].report};
    if (sources)
        exposition_write(out, sources, count);
    free(sources);
    return sources ? HTTP_OK : HTTP_INTERNAL;
}

static int write_health(struct text *out, const struct context_report *reports, size_t count,
                        bool needs_ready)
{
    int code = count ? HTTP_OK : HTTP_SERVUNAVAIL;
    if (!count)
        text_add(out, "no context is open\n");
    for (size_t i = 0; i < count; i++) {
        const Status__Report *report = reports[i].report;
        bool is_well = report && !*report->failure && (report->ready || !needs_ready);
        text_add(out, "%s: %s\n", reports[i].process,
                 is_well                       ? "ok"
                 : report && !*report->failure ? "not ready"
                                               : "failed");
        code = is_well ? code : HTTP_SERVUNAVAIL;
    }
    return code;
}

static int write_page(struct text *out, const char *path)
{
    bool is_metrics = !strcmp(path, "/metrics");
    bool is_readiness = !strcmp(path, "/readyz");
    if (!is_metrics && !is_readiness && strcmp(path, "/healthz") != 0) {
        text_add(out, "Railhead serves /metrics, /healthz and /readyz.\n");
        return HTTP_NOTFOUND;
    }
    struct context_report *reports;
    size_t count = server.collect(&reports);
    int code =
        is_metrics ? write_metrics(out, reports, count) : write_health(out, reports, count, is_readiness);
    for (size_t i = 0; i < count; i++)
        status__report__free_unpacked(reports[i].report, NULL);
    free(reports);
    return code;
}

static void answer(struct evhttp_request *request, void *unused)
{
    (void)unused;
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    struct text page = {0};
    int code = write_page(&page, path ? path : "");
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    evhttp_add_header(headers, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
    evhttp_add_header(headers, "Connection", "close");
    if (page.failed ||
        (page.length && evbuffer_add(evhttp_request_get_output_buffer(request), page.data, page.length)))
        code = HTTP_INTERNAL;
    evhttp_send_reply(request, code, NULL, NULL);
    free(page.data);
}

/* ---- Connections ---- */

static void forget(struct evhttp_connection *connection, void *unused)
{
    (void)unused;
    size_t kept = 0;
    for (size_t i = 0; i < server.count; i++)
        if (server.connections[i] != connection)
            server.connections[kept++] = server.connections[i];
    server.count = kept;
}

/* libevent 2.1 shows a connection before its first request only as the argument of its buffer's callbacks.
 * The newest caller is the likeliest to be a scrape, so the oldest makes room. */
static void admit_newest(void)
{
    void *connection = NULL;
    if (!server.newest)
        return;
    bufferevent_getcb(server.newest, NULL, NULL, NULL, &connection);
    bufferevent_decref(server.newest);
    server.newest = NULL;
    if (!connection)
        return;
    if (server.count == CONNECTIONS_MAX) {
        struct evhttp_connection *oldest = server.connections[0];
        forget(oldest, NULL);
        evhttp_connection_free(oldest);
    }
    server.connections[server.count++] = connection;
    evhttp_connection_set_closecb(connection, forget, NULL);
}

/* Each turn of the loop accepts one caller, so that a request is read before a crowd behind it can push it
 * out. */
static struct bufferevent *make_connection(struct event_base *loop, void *unused)
{
    (void)unused;
    admit_newest();
    evconnlistener_disable(server.listener);
    event_active(server.resume, EV_TIMEOUT, 0);
    server.newest = bufferevent_socket_new(loop, -1, 0);
    if (!server.newest)
        return NULL;
    bufferevent_incref(server.newest);
    bufferevent_setwatermark(server.newest, EV_READ, 0, (size_t)2 * HEADER_BYTES_MAX);
    return server.newest;
}

/* For want of descriptors, which would otherwise keep the thread spinning. */
static void pause_accepting(struct evconnlistener *listener, void *unused)
{
    (void)unused;
    evconnlistener_disable(listener);
    evtimer_add(server.resume, (&(struct timeval){0, PAUSE_MICROSECONDS}));
}

static void on_event(evutil_socket_t fd, short events, void *unused)
{
    (void)fd;
    (void)unused;
    admit_newest();
    if (events & EV_TIMEOUT)
        evconnlistener_enable(server.listener);
    else
        event_base_loopbreak(server.loop);
}

/* ---- Starting and stopping ---- */

static int listen_at(const struct address *address)
{
    struct sockaddr_storage storage;
    socklen_t length = address_to_socket(address, &storage);
    int fd = descriptor_socket(storage.ss_family, SOCK_STREAM);
    if (fd < 0)
        return -errno;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (storage.ss_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    int error = bind(fd, (struct sockaddr *)&storage, length) || listen(fd, SOMAXCONN) ? errno : 0;
    if (error)
        descriptor_close(fd);
    return error ? -error : fd;
}

static int listen_in_range(const char *text, struct port_range ports)
{
    struct address address;
    int fd = address_parse(text, &address) ? -EADDRINUSE : -EINVAL;
    for (unsigned port = ports.first; port <= ports.last && fd == -EADDRINUSE; port++) {
        address.port = (uint16_t)port;
        fd = listen_at(&address);
    }
    return fd;
}

static rh_status open_socket(const struct settings *settings, rh_error *why)
{
    const char *address = settings->metrics.address;
    if (address && !address_parse(address, &(struct address){0}))
        return settings_reject(settings, &settings->metrics.address, why,
                               "this is not an IP address, such as 127.0.0.1 or ::1");
    server.socket = listen_in_range(address ? address : "::", settings->metrics.ports);
    if (server.socket == -EAFNOSUPPORT && !address)
        server.socket = listen_in_range("0.0.0.0", settings->metrics.ports);
    if (server.socket == -EADDRINUSE)
        return settings_reject(settings, &settings->metrics.ports, why,
                               "no port is free; give a range with one for each process on this host");
    if (server.socket < 0)
        return settings_reject(settings,
                               address ? (const void *)&settings->metrics.address : &settings->metrics.ports,
                               why, "cannot listen: %s", errno_text(-server.socket));
    return RH_OK;
}

static bool prepare_loop(void)
{
    server.stop_fd = descriptor_event();
    server.loop = server.stop_fd >= 0 ? event_base_new() : NULL;
    if (!server.loop || !(server.http = evhttp_new(server.loop)) ||
        !(server.stop = event_new(server.loop, server.stop_fd, EV_READ, on_event, NULL)) ||
        !(server.resume = evtimer_new(server.loop, on_event, NULL)) || event_add(server.stop, NULL) ||
        !(server.listener =
              evconnlistener_new(server.loop, NULL, NULL, LEV_OPT_CLOSE_ON_EXEC, 0, server.socket)))
        return false;
    if (!evhttp_bind_listener(server.http, server.listener)) {
        evconnlistener_free(server.listener);
        return false;
    }
    evconnlistener_set_error_cb(server.listener, pause_accepting);
    evhttp_set_allowed_methods(server.http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
    evhttp_set_max_headers_size(server.http, HEADER_BYTES_MAX);
    evhttp_set_max_body_size(server.http, 0);
    evhttp_set_timeout(server.http, IDLE_SECONDS);
    evhttp_set_bevcb(server.http, make_connection, NULL);
    evhttp_set_gencb(server.http, answer, NULL);
    return true;
}

static void *run(void *unused)
{
    (void)unused;
    pthread_setname_np(pthread_self(), "railhead-http");
    event_base_dispatch(server.loop);
    return NULL;
}

static void free_server(void)
{
    admit_newest();
    if (server.http)
        evhttp_free(server.http);
    if (server.stop)
        event_free(server.stop);
    if (server.resume)
        event_free(server.resume);
    if (server.loop)
        event_base_free(server.loop);
    descriptor_close(server.stop_fd);
    descriptor_close(server.socket);
    server = (struct http_server){0};
}

static rh_status start(const struct settings *settings, collect_reports_fn *collect, rh_error *why)
{
    server = (struct http_server){.collect = collect, .socket = -1, .stop_fd = -1};
    rh_status status = open_socket(settings, why);
    int error = status != RH_OK  ? 0
                : prepare_loop() ? thread_start(&server.thread, run, NULL)
                : errno          ? errno
                                 : ENOMEM;
    if (error)
        status = error_set_errno(why, error, "cannot start to serve metrics");
    if (status != RH_OK)
        free_server();
    return status;
}

rh_status metrics_http_acquire(const struct settings *settings, collect_reports_fn *collect, rh_error *why)
{
    pthread_mutex_lock(&lock);
    rh_status status = server.users ? RH_OK : start(settings, collect, why);
    server.users += status == RH_OK;
    pthread_mutex_unlock(&lock);
    return status;
}

void metrics_http_release(void)
{
    pthread_mutex_lock(&lock);
    if (--server.users == 0) {
        eventfd_write(server.stop_fd, 1);
        pthread_join(server.thread, NULL);
        free_server();
    }
    pthread_mutex_unlock(&lock);
}

void metrics_http_disown(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    server.users = 0;
}
