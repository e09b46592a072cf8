#include "cli/run/protocol/agent_channel.h"

#include "base/compiler.h"
#include "base/cursor.h"
#include "base/hex.h"

#include <errno.h>
#include <event2/buffer.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The header holds the kind, the rank, the value and the length. */
enum { FIELD = 4, HEADER = 4 * FIELD };

enum { HEARTBEATS_PER_TIMEOUT = 4 };

bool agent_channel_open(struct agent_channel *channel, int in, int out)
{
    *channel = (struct agent_channel){
        .in = in,
        .out = out,
        .incoming = evbuffer_new(),
        .outgoing = evbuffer_new(),
        .to_encrypt = evbuffer_new(),
        .to_decrypt = evbuffer_new(),
        .silence = NEVER,
        .received_at = clock_now(),
    };
    if (channel->incoming && channel->outgoing && channel->to_encrypt && channel->to_decrypt &&
        evutil_make_socket_nonblocking(in) == 0 && evutil_make_socket_nonblocking(out) == 0)
        return true;
    agent_channel_close(channel);
    return false;
}

static void close_tunnel(struct agent_channel *channel)
{
    if (!channel->owns_context) {
        tunnel_close(&channel->tunnel);
        return;
    }
    rh_finalize(channel->tunnel.rh, 0, NULL);
    free(channel->tunnel.chunk);
}

void agent_channel_close(struct agent_channel *channel)
{
    close_tunnel(channel);
    struct evbuffer *buffers[] = {channel->incoming, channel->outgoing, channel->to_encrypt,
                                  channel->to_decrypt};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        if (buffers[i])
            evbuffer_free(buffers[i]);
    cipher_free(channel->cipher);
    if (channel->in >= 0)
        close(channel->in);
    if (channel->out >= 0 && channel->out != channel->in)
        close(channel->out);
    *channel = (struct agent_channel){.in = -1, .out = -1, .broken = true};
}

size_t agent_channel_backlog(const struct agent_channel *channel)
{
    return evbuffer_get_length(channel->outgoing);
}

static size_t shell_backlog(const struct agent_channel *channel)
{
    return channel->writes_tunnel ? channel->before_switch : agent_channel_backlog(channel);
}

/* A failure is left for the reading side to find, after the messages that came before it. */
static void write_some(struct agent_channel *channel)
{
    size_t length = shell_backlog(channel);
    if (length) {
        int written = evbuffer_write_atmost(channel->outgoing, channel->out, (ssize_t)length);
        bool failed = written < 0 && errno != EAGAIN;
        if (failed)
            evbuffer_drain(channel->outgoing, length);
        if (channel->writes_tunnel)
            channel->before_switch -= failed ? length : (size_t)MAX(written, 0);
    }
    if (channel->writes_tunnel && !channel->before_switch)
        tunnel_write(&channel->tunnel, channel->outgoing);
}

/* Only a whole record counts as a sign of life. One with an altered length could be awaited for hours. */
static void decrypt_records(struct agent_channel *channel)
{
    size_t before = evbuffer_get_length(channel->incoming);
    channel->corrupt = !cipher_open(channel->cipher, channel->to_decrypt, channel->incoming);
    channel->broken |= channel->corrupt;
    if (evbuffer_get_length(channel->incoming) > before)
        channel->received_at = clock_now();
}

/* Something follows at once in the tunnel, by which the agent learns which peer the launcher is. */
static void switch_writing(struct agent_channel *channel)
{
    agent_channel_send(channel, &(struct agent_message){.kind = AGENT_MSG_SWITCH});
    channel->before_switch = agent_channel_backlog(channel);
    channel->writes_tunnel = true;
    agent_channel_send(channel, &(struct agent_message){.kind = AGENT_MSG_HEARTBEAT});
}

static bool read_tunnel(struct agent_channel *channel)
{
    size_t before = evbuffer_get_length(channel->to_decrypt);
    channel->broken = !tunnel_read(&channel->tunnel, channel->to_decrypt);
    bool arrived = evbuffer_get_length(channel->to_decrypt) > before;
    decrypt_records(channel);
    if (!channel->writes_tunnel && channel->tunnel.peer != RH_ANY_PEER)
        switch_writing(channel);
    return arrived && !channel->broken;
}

static bool read_some(struct agent_channel *channel)
{
    char bytes[AGENT_CHUNK_MAX];
    ssize_t length = read(channel->in, bytes, sizeof bytes);
    if (length < 0 && errno == EAGAIN)
        return false;
    struct evbuffer *buffer = channel->cipher ? channel->to_decrypt : channel->incoming;
    channel->broken = length <= 0 || evbuffer_add(buffer, bytes, (size_t)length) != 0;
    if (channel->cipher)
        decrypt_records(channel);
    else
        channel->received_at = clock_now();
    return !channel->broken;
}

void agent_channel_send(struct agent_channel *channel, const struct agent_message *message)
{
    if (channel->broken)
        return;
    uint8_t header[HEADER];
    struct cursor cursor = cursor_over(header, sizeof header);
    cursor_put(&cursor, message->kind, FIELD);
    cursor_put(&cursor, (uint32_t)message->rank, FIELD);
    cursor_put(&cursor, (uint32_t)message->value, FIELD);
    cursor_put(&cursor, message->length, FIELD);
    struct evbuffer *buffer = channel->cipher ? channel->to_encrypt : channel->outgoing;
    if (evbuffer_add(buffer, header, sizeof header) != 0 ||
        (message->length && evbuffer_add(buffer, message->bytes, message->length) != 0) ||
        (channel->cipher && !cipher_seal(channel->cipher, buffer, channel->outgoing)))
        channel->broken = true;
    else
        write_some(channel);
}

void agent_channel_watch(const struct agent_channel *channel, struct pollfd watched[AGENT_CHANNEL_WATCHES])
{
    bool writing = !channel->broken && shell_backlog(channel);
    watched[0] =
        (struct pollfd){.fd = channel->broken || channel->reads_tunnel ? -1 : channel->in, .events = POLLIN};
    watched[1] = (struct pollfd){.fd = writing ? channel->out : -1, .events = POLLOUT};
    watched[2] = (struct pollfd){.fd = channel->owns_context ? rh_descriptor(channel->tunnel.rh) : -1,
                                 .events = POLLIN};
}

bool agent_channel_progress(struct agent_channel *channel)
{
    if (channel->broken)
        return false;
    if (channel->owns_context)
        rh_poll(channel->tunnel.rh, 0);
    if (tunnel_connects(&channel->tunnel))
        switch_writing(channel);
    write_some(channel);
    return channel->reads_tunnel ? read_tunnel(channel) : read_some(channel);
}

void agent_channel_offer_tunnel(struct agent_channel *channel, int rank)
{
    rh_context *rh = channel->tunnel.rh ? NULL : tunnel_context_open();
    if (!rh)
        return;
    channel->owns_context = true;
    tunnel_await(&channel->tunnel, rh);
    agent_channel_send(channel, &(struct agent_message){AGENT_MSG_TUNNEL, rank, .bytes = rh_uri(rh),
                                                        .length = strlen(rh_uri(rh))});
}

void agent_channel_dial_tunnel(struct agent_channel *channel, rh_context *rh,
                               const struct agent_message *offer)
{
    char *uri = channel->tunnel.rh ? NULL : strndup(offer->bytes, offer->length);
    if (uri)
        tunnel_dial(&channel->tunnel, rh, uri);
    free(uri);
}

static bool is_valid(const struct agent_message *message)
{
    if (message->length > AGENT_MESSAGE_MAX || message->rank < 0 || message->value < 0)
        return false;
    if (message->kind == AGENT_MSG_KILLED || message->kind == AGENT_MSG_SIGNAL ||
        message->kind == AGENT_MSG_END)
        return message->value > 0 && message->value < NSIG;
    return (message->kind != AGENT_MSG_EXITED && message->kind != AGENT_MSG_START_FAILED &&
            message->kind != AGENT_MSG_MPI_ABORT) ||
           message->value <= UINT8_MAX;
}

bool agent_channel_next(struct agent_channel *channel, struct agent_message *message)
{
    evbuffer_drain(channel->incoming, channel->taken);
    channel->taken = 0;

    uint8_t header[HEADER];
    if (evbuffer_copyout(channel->incoming, header, sizeof header) != HEADER)
        return false;
    struct cursor cursor = cursor_over(header, sizeof header);
    message->kind = (enum agent_message_kind)cursor_get(&cursor, FIELD);
    message->rank = (int)cursor_get(&cursor, FIELD);
    message->value = (int)cursor_get(&cursor, FIELD);
    message->length = cursor_get(&cursor, FIELD);
    if (!is_valid(message)) {
        channel->broken = true;
        return false;
    }
    if (evbuffer_get_length(channel->incoming) < HEADER + message->length)
        return false;

    const uint8_t *whole = evbuffer_pullup(channel->incoming, (ssize_t)(HEADER + message->length));
    if (!whole) {
        channel->broken = true;
        return false;
    }
    message->bytes = whole + HEADER;
    channel->taken = HEADER + message->length;

    /* A suspended launcher sends no heartbeats. */
    if (message->kind == AGENT_MSG_SIGNAL && (message->value == SIGSTOP || message->value == SIGCONT))
        channel->peer_suspended = message->value == SIGSTOP;
    channel->broken |= message->kind == AGENT_MSG_GOODBYE;
    if (message->kind == AGENT_MSG_SWITCH && channel->tunnel.chunk && !channel->reads_tunnel &&
        !channel->corrupt) {
        *message = (struct agent_message){.kind = AGENT_MSG_HEARTBEAT, .bytes = ""};
        channel->reads_tunnel = true;
        read_tunnel(channel);
    }
    return true;
}

char *agent_channel_next_line(struct agent_channel *channel)
{
    char *line = evbuffer_readln(channel->incoming, NULL, EVBUFFER_EOL_LF);
    if (!line && evbuffer_get_length(channel->incoming) > AGENT_CHUNK_MAX)
        evbuffer_drain(channel->incoming, AGENT_CHUNK_MAX / 2);
    return line;
}

nanos agent_channel_heartbeat(struct agent_channel *channel, nanos now)
{
    if (channel->broken || channel->silence == NEVER)
        return NEVER;
    nanos interval = channel->silence / HEARTBEATS_PER_TIMEOUT;
    if (now >= channel->heartbeat_sent_at + interval) {
        channel->heartbeat_sent_at = now;
        if (!agent_channel_backlog(channel))
            agent_channel_send(channel, &(struct agent_message){.kind = AGENT_MSG_HEARTBEAT});
    }
    return channel->heartbeat_sent_at + interval;
}

nanos agent_channel_deadline(const struct agent_channel *channel)
{
    return channel->silence == NEVER || channel->peer_suspended ? NEVER
                                                                : channel->received_at + channel->silence;
}

bool agent_channel_check_alive(struct agent_channel *channel, nanos polled_at)
{
    channel->broken |= polled_at >= agent_channel_deadline(channel);
    return !channel->broken;
}

static bool wait_once(struct agent_channel *channel)
{
    nanos now = clock_now();
    nanos heartbeat_at = agent_channel_heartbeat(channel, now);
    struct pollfd watched[AGENT_CHANNEL_WATCHES];
    agent_channel_watch(channel, watched);
    if (!channel->broken)
        poll(watched, AGENT_CHANNEL_WATCHES,
             clock_timeout_ms(now, MIN(heartbeat_at, agent_channel_deadline(channel))));
    agent_channel_progress(channel);
    return agent_channel_check_alive(channel, now);
}

bool agent_channel_await(struct agent_channel *channel, struct agent_message *message)
{
    while (!agent_channel_next(channel, message))
        if (!wait_once(channel))
            return false;
    return true;
}

static bool wait_and_discard(struct agent_channel *channel)
{
    bool alive = wait_once(channel);
    for (struct agent_message ignored; agent_channel_next(channel, &ignored);)
        continue;
    return alive;
}

/* What is in a tunnel would go with this process, however long the launcher's reader takes. */
void agent_channel_flush(struct agent_channel *channel)
{
    while (agent_channel_backlog(channel) && wait_and_discard(channel))
        continue;
    if (!channel->writes_tunnel)
        return;
    agent_channel_send(channel, &(struct agent_message){.kind = AGENT_MSG_GOODBYE});
    while (wait_and_discard(channel))
        continue;
}

/* ---- The exchange of public keys ---- */

/* Whatever has arrived after the other end's public key is already encrypted. */
static bool start_cipher(struct agent_channel *channel, struct cipher *cipher,
                         const uint8_t other[PUBLIC_KEY_BYTES])
{
    channel->cipher = cipher;
    channel->corrupt = !cipher_agree(cipher, other);
    if (channel->corrupt || evbuffer_add_buffer(channel->to_decrypt, channel->incoming) != 0) {
        channel->broken = true;
        return false;
    }
    decrypt_records(channel);
    return true;
}

bool agent_channel_send_banner(struct agent_channel *channel)
{
    uint8_t key[PUBLIC_KEY_BYTES];
    struct cipher *cipher = cipher_new(CIPHER_AGENT, key);
    if (!cipher)
        return false;
    char text[2 * PUBLIC_KEY_BYTES + 1];
    hex_encode(key, sizeof key, text);
    bool whole =
        evbuffer_add_printf(channel->outgoing, "\n" AGENT_BANNER "%d %s\n", AGENT_PROTOCOL, text) > 0;
    while (whole && evbuffer_get_length(channel->incoming) < sizeof key)
        whole = wait_once(channel);
    if (whole && evbuffer_remove(channel->incoming, key, sizeof key) == sizeof key)
        return start_cipher(channel, cipher, key);
    cipher_free(cipher);
    return false;
}

bool agent_channel_answer_banner(struct agent_channel *channel, const char *hexadecimal)
{
    uint8_t other[PUBLIC_KEY_BYTES];
    if (hex_decode(hexadecimal, other, sizeof other) != sizeof other)
        return false;
    uint8_t own[PUBLIC_KEY_BYTES];
    struct cipher *cipher = cipher_new(CIPHER_LAUNCHER, own);
    return cipher && start_cipher(channel, cipher, other) &&
           evbuffer_add(channel->outgoing, own, sizeof own) == 0;
}
