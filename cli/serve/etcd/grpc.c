#include "cli/serve/etcd/grpc.h"

#include "base/containers/list.h"
#include "base/error.h"
#include "cli/ui/command.h"

#include <arpa/inet.h>
#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <event2/http.h>
#include <netinet/tcp.h>
#include <nghttp2/nghttp2.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>

/* A message follows a byte that says whether it is compressed, and its length. */
enum { PREFIX_BYTES = 5, WINDOW_BYTES = 16 * 1024 * 1024, READS_PER_TURN = 64 };

struct grpc_call {
    struct list node;
    struct grpc_channel *channel;
    const struct grpc_method *method;
    struct evbuffer *request;
    struct evbuffer *replies;
    struct event *deadline;
    bool answered;
    int status;
    char *message;
};

struct grpc_channel {
    struct grpc_params params;
    char *authority;
    char *token;
    struct resolution *resolution;
    struct bufferevent *socket;
    nghttp2_session *session;
    struct list calls;
    struct event *chores; /* sending, and saying that it has ended */
    bool has_failed;
    int status;
    char message[256];
};

static void schedule(struct grpc_channel *channel)
{
    event_active(channel->chores, 0, 0);
}

void grpc_fail(struct grpc_channel *channel, int status, const char *message)
{
    if (channel->has_failed)
        return;
    channel->has_failed = true;
    channel->status = status;
    text_copy(channel->message, sizeof channel->message, message);
    schedule(channel);
}

static void do_chores(evutil_socket_t fd, short events, void *owner)
{
    (void)fd;
    (void)events;
    struct grpc_channel *channel = owner;
    if (channel->has_failed) {
        channel->params.ended(channel->params.owner, channel->status, channel->message);
        return;
    }
    const uint8_t *bytes;
    ssize_t length = 0;
    while (channel->socket && (length = nghttp2_session_mem_send(channel->session, &bytes)) > 0)
        if (bufferevent_write(channel->socket, bytes, (size_t)length))
            command_require_memory(NULL);
    if (length < 0)
        grpc_fail(channel, GRPC_UNAVAILABLE, nghttp2_strerror((int)length));
    else if (!nghttp2_session_want_read(channel->session))
        grpc_fail(channel, GRPC_UNAVAILABLE, "it does not speak gRPC, or has said goodbye");
}

/* ---- Calls ---- */

static void call_free(struct grpc_call *call)
{
    list_remove(&call->node);
    evbuffer_free(call->request);
    evbuffer_free(call->replies);
    event_free(call->deadline);
    free(call->message);
    free(call);
}

static void fail_call(const struct grpc_call *call, int status, const char *message)
{
    struct grpc_channel *channel = call->channel;
    if (!channel->has_failed &&
        !(call->method->failed && call->method->failed(channel->params.owner, status, message)))
        grpc_fail(channel, status, message);
}

static void time_out(evutil_socket_t fd, short events, void *call)
{
    (void)fd;
    (void)events;
    fail_call(call, GRPC_DEADLINE_EXCEEDED, "no answer");
}

static ssize_t read_request(nghttp2_session *session, int32_t stream, uint8_t *bytes, size_t capacity,
                            uint32_t *flags, nghttp2_data_source *source, void *user)
{
    (void)session;
    (void)stream;
    (void)user;
    struct evbuffer *request = source->ptr;
    int length = evbuffer_remove(request, bytes, capacity);
    *flags |= evbuffer_get_length(request) ? 0 : NGHTTP2_DATA_FLAG_EOF;
    return length;
}

static nghttp2_nv header(const char *name, const char *value)
{
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), NGHTTP2_NV_FLAG_NONE};
}

static void pack_request(struct evbuffer *buffer, const ProtobufCMessage *request)
{
    size_t length = protobuf_c_message_get_packed_size(request);
    uint8_t *bytes = command_allocate(1, PREFIX_BYTES + length);
    memcpy(bytes + 1, &(uint32_t){htonl((uint32_t)length)}, sizeof(uint32_t));
    protobuf_c_message_pack(request, bytes + PREFIX_BYTES);
    if (evbuffer_add(buffer, bytes, PREFIX_BYTES + length))
        command_require_memory(NULL);
    free(bytes);
}

/* With `hasleader`, a member that is cut off from the others says so, and does not leave a watch silent. */
void grpc_call(struct grpc_channel *channel, const struct grpc_method *method,
               const ProtobufCMessage *request, nanos timeout)
{
    struct grpc_call *call = command_allocate(1, sizeof *call);
    *call = (struct grpc_call){.channel = channel, .method = method, .status = GRPC_UNAVAILABLE};
    call->request = command_require_memory(evbuffer_new());
    call->replies = command_require_memory(evbuffer_new());
    call->deadline = command_require_memory(evtimer_new(channel->params.loop, time_out, call));
    list_append(&channel->calls, &call->node);
    pack_request(call->request, request);
    struct timeval interval = clock_timeval(timeout);
    if (!method->is_stream)
        evtimer_add(call->deadline, &interval);
    const nghttp2_nv headers[] = {header(":method", "POST"),
                                  header(":scheme", channel->params.member->tls ? "https" : "http"),
                                  header(":authority", channel->authority),
                                  header(":path", method->path),
                                  header("content-type", "application/grpc"),
                                  header("te", "trailers"),
                                  header("hasleader", "true"),
                                  header("token", channel->token ? channel->token : "")};
    nghttp2_data_provider body = {{.ptr = call->request}, read_request};
    int32_t stream = nghttp2_submit_request(channel->session, NULL, headers,
                                            COUNT_OF(headers) - !channel->token, &body, call);
    if (stream < 0)
        grpc_fail(channel, GRPC_UNAVAILABLE, nghttp2_strerror(stream));
    schedule(channel);
}

void grpc_set_token(struct grpc_channel *channel, const char *token)
{
    free(channel->token);
    channel->token = command_format("%s", token);
}

/* False if no whole reply is there. */
static bool deliver_reply(struct grpc_call *call)
{
    uint8_t prefix[PREFIX_BYTES];
    uint32_t length;
    if (call->channel->has_failed || evbuffer_copyout(call->replies, prefix, sizeof prefix) < PREFIX_BYTES)
        return false;
    memcpy(&length, prefix + 1, sizeof length);
    size_t whole = PREFIX_BYTES + (size_t)ntohl(length);
    if (!prefix[0] && evbuffer_get_length(call->replies) < whole)
        return false;
    const uint8_t *bytes = prefix[0] ? NULL : evbuffer_pullup(call->replies, (ssize_t)whole);
    ProtobufCMessage *reply = bytes ? protobuf_c_message_unpack(call->method->reply, NULL,
                                                                whole - PREFIX_BYTES, bytes + PREFIX_BYTES)
                                    : NULL;
    if (!reply) {
        grpc_fail(call->channel, GRPC_UNAVAILABLE, "its answer is not etcd's");
        return false;
    }
    evbuffer_drain(call->replies, whole);
    call->answered = true;
    evtimer_del(call->deadline);
    call->method->replied(call->channel->params.owner, reply);
    protobuf_c_message_free_unpacked(reply, NULL);
    return true;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *bytes,
                   size_t length, void *user)
{
    (void)flags;
    (void)user;
    struct grpc_call *call = nghttp2_session_get_stream_user_data(session, stream);
    if (call && evbuffer_add(call->replies, bytes, length))
        command_require_memory(NULL);
    while (call && deliver_reply(call))
        continue;
    return 0;
}

/* nghttp2 ends each name and value with a zero. */
static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags, void *user)
{
    (void)name_length;
    (void)value_length;
    (void)flags;
    (void)user;
    struct grpc_call *call = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    if (call && !strcmp((const char *)name, "grpc-status"))
        call->status = (int)strtol((const char *)value, NULL, 10);
    if (call && !call->message && !strcmp((const char *)name, "grpc-message"))
        call->message = evhttp_uridecode((const char *)value, 0, NULL);
    return 0;
}

static int on_stream_closed(nghttp2_session *session, int32_t stream, uint32_t error, void *user)
{
    (void)error;
    (void)user;
    struct grpc_call *call = nghttp2_session_get_stream_user_data(session, stream);
    if (!call)
        return 0;
    if (!call->answered || call->method->is_stream)
        fail_call(call, call->status == GRPC_OK ? GRPC_UNAVAILABLE : call->status,
                  call->message && *call->message ? call->message : "it ended a call without an answer");
    call_free(call);
    return 0;
}

/* ---- The connection ---- */

static void take_bytes(struct grpc_channel *channel, const uint8_t *bytes, size_t length)
{
    ssize_t taken = channel->has_failed ? 0 : nghttp2_session_mem_recv(channel->session, bytes, length);
    if (taken < 0)
        grpc_fail(channel, GRPC_UNAVAILABLE, nghttp2_strerror((int)taken));
}

/* libevent reads 4 KiB in each turn of the loop, which on a busy server is too little to keep up with etcd.
 * It meets any error again at its own next read. */
static void on_readable(struct bufferevent *socket, void *owner)
{
    struct grpc_channel *channel = owner;
    struct evbuffer *input = bufferevent_get_input(socket);
    SSL *tls = bufferevent_openssl_get_ssl(socket);
    take_bytes(channel, evbuffer_pullup(input, -1), evbuffer_get_length(input));
    evbuffer_drain(input, evbuffer_get_length(input));
    uint8_t bytes[SSL3_RT_MAX_PLAIN_LENGTH];
    for (int turn = 0; turn < READS_PER_TURN; turn++) {
        ssize_t length = tls ? SSL_read(tls, bytes, sizeof bytes)
                             : recv(bufferevent_getfd(socket), bytes, sizeof bytes, 0);
        if (length <= 0)
            break;
        take_bytes(channel, bytes, (size_t)length);
    }
    ERR_clear_error();
    schedule(channel);
}

static void on_socket_event(struct bufferevent *socket, short events, void *owner)
{
    struct grpc_channel *channel = owner;
    int number = errno;
    if (events & BEV_EVENT_CONNECTED) {
        setsockopt(bufferevent_getfd(socket), IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        return;
    }
    SSL *tls = bufferevent_openssl_get_ssl(socket);
    const char *reason = NULL;
    for (unsigned long code; tls && (code = bufferevent_get_openssl_error(socket));)
        if (ERR_GET_LIB(code) == ERR_LIB_SSL && ERR_GET_REASON(code) != SSL_R_UNEXPECTED_EOF_WHILE_READING)
            reason = ERR_reason_error_string(code);
    if (tls && SSL_get_verify_result(tls) != X509_V_OK)
        reason = X509_verify_cert_error_string(SSL_get_verify_result(tls));
    if (!reason) {
        grpc_fail(channel, GRPC_UNAVAILABLE,
                  events & BEV_EVENT_ERROR && number ? errno_text(number) : "it hung up");
        return;
    }
    char *words = command_format("TLS failed: %s", reason);
    grpc_fail(channel, GRPC_UNAUTHENTICATED, words);
    free(words);
}

static struct bufferevent *new_socket(const struct grpc_params *params)
{
    const int options = BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS;
    const struct location *location = &params->member->location;
    if (!params->member->tls)
        return bufferevent_socket_new(params->loop, -1, options);
    SSL *tls = command_require_memory(SSL_new(params->member->tls));
    if (!SSL_set1_host(tls, location->host) ||
        (!location->address.length && !SSL_set_tlsext_host_name(tls, location->host)))
        command_require_memory(NULL);
    return bufferevent_openssl_socket_new(params->loop, -1, tls, BUFFEREVENT_SSL_CONNECTING, options);
}

static void connect_to(struct grpc_channel *channel, struct address address)
{
    struct sockaddr_storage storage;
    address.port = channel->params.member->location.address.port;
    socklen_t length = address_to_socket(&address, &storage);
    channel->socket = command_require_memory(new_socket(&channel->params));
    bufferevent_setcb(channel->socket, on_readable, NULL, on_socket_event, channel);
    bufferevent_enable(channel->socket, EV_READ | EV_WRITE);
    if (bufferevent_socket_connect(channel->socket, (struct sockaddr *)&storage, (int)length))
        grpc_fail(channel, GRPC_UNAVAILABLE, errno_text(errno));
    schedule(channel);
}

static void on_resolved(void *owner, const struct resolved *resolved)
{
    struct grpc_channel *channel = owner;
    channel->resolution = NULL;
    if (resolved->count)
        connect_to(channel, resolved->addresses[channel->params.attempt % resolved->count]);
    else
        grpc_fail(channel, GRPC_UNAVAILABLE,
                  resolved->failure ? resolved->failure : "its name has no address");
}

static nghttp2_session *new_session(void)
{
    static const nghttp2_settings_entry window = {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, WINDOW_BYTES};
    nghttp2_session_callbacks *callbacks;
    nghttp2_session *session = NULL;
    if (nghttp2_session_callbacks_new(&callbacks))
        command_require_memory(NULL);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
    if (nghttp2_session_client_new(&session, callbacks, NULL) ||
        nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, &window, 1) ||
        nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, 0, WINDOW_BYTES))
        command_require_memory(NULL);
    nghttp2_session_callbacks_del(callbacks);
    return session;
}

struct grpc_channel *grpc_open(const struct grpc_params *params)
{
    const struct location *location = &params->member->location;
    struct grpc_channel *channel = command_allocate(1, sizeof *channel);
    channel->params = *params;
    channel->authority = command_format(strchr(location->host, ':') ? "[%s]:%u" : "%s:%u", location->host,
                                        location->address.port);
    channel->session = new_session();
    channel->chores = command_require_memory(event_new(params->loop, -1, 0, do_chores, channel));
    list_init(&channel->calls);
    int error = location->address.length
                    ? 0
                    : params->platform->calls->resolve(params->platform, location->host, on_resolved, channel,
                                                       &channel->resolution);
    if (error)
        grpc_fail(channel, GRPC_UNAVAILABLE, errno_text(-error));
    else if (location->address.length)
        connect_to(channel, location->address);
    return channel;
}

void grpc_close(struct grpc_channel *channel)
{
    if (channel->resolution)
        channel->params.platform->calls->resolve_cancel(channel->resolution);
    if (channel->socket)
        bufferevent_free(channel->socket);
    nghttp2_session_del(channel->session);
    list_for_each (call, &channel->calls, struct grpc_call, node)
        call_free(call);
    event_free(channel->chores);
    free(channel->authority);
    free(channel->token);
    free(channel);
}
