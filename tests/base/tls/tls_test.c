#include "base/channel.h"
#include "base/compiler.h"

#include <errno.h>
#include <openssl/ssl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cmocka.h>

enum { DIALLER, CALLEE };

static const uint8_t SECRET[TLS_SECRET_BYTES] = {1, 2, 3};

static struct channel ends[2];
static struct tls_rules *rules;

static int make_sockets(void **state)
{
    (void)state;
    int fds[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
    rules = tls_rules_new();
    ends[DIALLER] = (struct channel){.fd = fds[0], .tls = tls_new(rules, fds[0], SECRET, true)};
    ends[CALLEE] = (struct channel){.fd = fds[1]};
    return 0;
}

static int close_sockets(void **state)
{
    (void)state;
    tls_rules_free(rules);
    channel_close(&ends[DIALLER]);
    channel_close(&ends[CALLEE]);
    return 0;
}

static void establish(void)
{
    ends[CALLEE].tls = tls_new(rules, ends[CALLEE].fd, SECRET, false);
    assert_int_equal(tls_handshake_step(ends[DIALLER].tls), -EAGAIN);
    assert_int_equal(tls_handshake_step(ends[CALLEE].tls), -EAGAIN);
    assert_int_equal(tls_handshake_step(ends[DIALLER].tls), 0);
    assert_int_equal(tls_handshake_step(ends[CALLEE].tls), 0);
}

static ssize_t say(const char *text)
{
    return channel_write(&ends[DIALLER], &(struct iovec){(void *)text, strlen(text)}, 1);
}

static ssize_t hear(void *bytes, size_t capacity)
{
    return channel_read(&ends[CALLEE], &(struct iovec){bytes, capacity}, 1);
}

static void another_secret_is_refused(void **state)
{
    (void)state;
    ends[CALLEE].tls = tls_new(rules, ends[CALLEE].fd, (uint8_t[TLS_SECRET_BYTES]){9}, false);
    assert_int_equal(tls_handshake_step(ends[DIALLER].tls), -EAGAIN);
    assert_int_equal(tls_handshake_step(ends[CALLEE].tls), -EPROTO);
}

static SSL *callee_with_certificate(void)
{
    EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
    X509 *certificate = X509_new();
    X509_gmtime_adj(X509_getm_notBefore(certificate), 0);
    X509_gmtime_adj(X509_getm_notAfter(certificate), 3600);
    assert_true(X509_set_pubkey(certificate, key) && X509_sign(certificate, key, EVP_sha256()));
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    SSL *ssl = SSL_new(context);
    assert_true(SSL_use_cert_and_key(ssl, certificate, key, NULL, 1) && SSL_set_fd(ssl, ends[CALLEE].fd));
    SSL_CTX_free(context);
    X509_free(certificate);
    EVP_PKEY_free(key);
    return ssl;
}

static void a_certificate_is_no_substitute_for_the_secret(void **state)
{
    (void)state;
    SSL *callee = callee_with_certificate();
    assert_int_equal(tls_handshake_step(ends[DIALLER].tls), -EAGAIN);
    assert_int_equal(SSL_get_error(callee, SSL_accept(callee)), SSL_ERROR_WANT_READ);
    assert_int_equal(tls_handshake_step(ends[DIALLER].tls), -EPROTO);
    SSL_free(callee);
}

/* Only then does the ServerHello have the extension key_share. */
static void the_keys_come_from_an_ephemeral_exchange(void **state)
{
    (void)state;
    enum { EXTENSIONS_AT = 5 + 4 + 2 + 32 + 1 + 2 + 1 + 2, KEY_SHARE = 51 };
    uint8_t flight[4096];
    ends[CALLEE].tls = tls_new(rules, ends[CALLEE].fd, SECRET, false);
    tls_handshake_step(ends[DIALLER].tls);
    tls_handshake_step(ends[CALLEE].tls);
    assert_true(read(ends[DIALLER].fd, flight, sizeof flight) > EXTENSIONS_AT);
    size_t end = 5 + (size_t)(flight[3] << 8 | flight[4]);
    size_t at = EXTENSIONS_AT;
    while (at < end && (flight[at] << 8 | flight[at + 1]) != KEY_SHARE)
        at += 4 + (size_t)(flight[at + 2] << 8 | flight[at + 3]);
    assert_true(at < end);
}

/* Cuts `length` bytes into pieces of all sizes, empty ones too. */
static size_t cut(uint8_t *bytes, size_t length, struct iovec pieces[4], unsigned *seed)
{
    size_t count = 1 + (size_t)rand_r(seed) % 4;
    for (size_t i = 0; i < count; i++) {
        size_t wish = (size_t)rand_r(seed) % (1U << rand_r(seed) % 20);
        pieces[i] = (struct iovec){bytes, MIN(wish + (i == 0), length)};
        bytes += pieces[i].iov_len;
        length -= pieces[i].iov_len;
    }
    return count;
}

static size_t moved(ssize_t result)
{
    assert_true(result > 0 || result == -EAGAIN);
    return (size_t)MAX(result, 0);
}

static void stream(unsigned seed)
{
    enum { LENGTH = 1 << 20 };
    static uint8_t sent[LENGTH];
    static uint8_t got[LENGTH];
    for (size_t i = 0; i < LENGTH; i++)
        sent[i] = (uint8_t)(i % 251 + seed);
    struct iovec pieces[4];
    size_t heard = 0;
    for (size_t written = 0; written < LENGTH;) {
        if (rand_r(&seed) % 2)
            written += moved(
                channel_write(&ends[DIALLER], pieces, cut(sent + written, LENGTH - written, pieces, &seed)));
        else
            heard +=
                moved(channel_read(&ends[CALLEE], pieces, cut(got + heard, LENGTH - heard, pieces, &seed)));
    }

    /* All that counts as written arrives with no further call by the writer. */
    if (heard < LENGTH)
        assert_int_equal(hear(got + heard, LENGTH - heard), LENGTH - heard);
    assert_memory_equal(got, sent, LENGTH);
}

static void any_pieces_pass_through_a_narrow_socket(void **state)
{
    (void)state;
    establish();
    for (unsigned seed = 0; seed < 12; seed++) {
        int size = 2048 << seed % 8;
        setsockopt(ends[DIALLER].fd, SOL_SOCKET, SO_SNDBUF, &size, sizeof size);
        stream(seed);
    }
}

static void it_says_when_it_holds_input(void **state)
{
    (void)state;
    char text[8];
    establish();
    say("one");
    say("two");
    for (size_t left = 6; left; left--) {
        assert_int_equal(hear(text, 1), 1);
        assert_int_equal(channel_holds_input(&ends[CALLEE]), left > 1);
    }
    assert_int_equal(hear(text, sizeof text), -EAGAIN);
    shutdown(ends[DIALLER].fd, SHUT_WR);
    assert_int_equal(hear(text, sizeof text), 0);
}

static void a_write_to_a_closed_socket_says_so(void **state)
{
    (void)state;
    establish();
    shutdown(ends[CALLEE].fd, SHUT_RDWR);
    assert_int_equal(say("too late"), -EPIPE);
}

static void altered_bytes_end_it_after_those_before(void **state)
{
    (void)state;
    uint8_t bytes[256];
    establish();
    say("sound");
    say("altered");
    ssize_t length = read(ends[CALLEE].fd, bytes, sizeof bytes);
    bytes[length - 20] ^= 1;
    assert_int_equal(write(ends[DIALLER].fd, bytes, (size_t)length), length);
    assert_int_equal(hear(bytes, sizeof bytes), strlen("sound"));
    assert_true(channel_holds_input(&ends[CALLEE]));
    assert_int_equal(hear(bytes, sizeof bytes), -EBADMSG);
}

static void a_record_that_comes_twice_ends_it(void **state)
{
    (void)state;
    uint8_t bytes[256];
    establish();
    say("once");
    ssize_t length = recv(ends[CALLEE].fd, bytes, sizeof bytes, MSG_PEEK);
    assert_int_equal(write(ends[DIALLER].fd, bytes, (size_t)length), length);
    assert_int_equal(hear(bytes, sizeof bytes), strlen("once"));
    assert_int_equal(hear(bytes, sizeof bytes), -EBADMSG);
}

static unsigned give_secret(SSL *ssl, const char *identity, unsigned char *secret, unsigned capacity)
{
    (void)ssl;
    (void)identity;
    (void)capacity;
    memcpy(secret, SECRET, sizeof SECRET);
    return sizeof SECRET;
}

static void count_updates(int writes, int version, int type, const void *message, size_t length, SSL *ssl,
                          void *count)
{
    (void)version;
    (void)ssl;
    *(int *)count +=
        !writes && type == SSL3_RT_HANDSHAKE && length && *(const uint8_t *)message == SSL3_MT_KEY_UPDATE;
}

/* libssl alone, at the callee's end. */
static SSL *establish_with_libssl(void)
{
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    SSL *ssl = SSL_new(context);
    SSL_CTX_free(context);
    SSL_set_fd(ssl, ends[CALLEE].fd);
    SSL_set_num_tickets(ssl, 0);
    SSL_set_psk_server_callback(ssl, give_secret);
    assert_int_equal(tls_handshake_step(ends[DIALLER].tls), -EAGAIN);
    assert_int_equal(SSL_get_error(ssl, SSL_accept(ssl)), SSL_ERROR_WANT_READ);
    assert_int_equal(tls_handshake_step(ends[DIALLER].tls), 0);
    assert_int_equal(SSL_accept(ssl), 1);
    return ssl;
}

static void libssl_reads_a_long_session_through_its_change_of_key(void **state)
{
    (void)state;
    static char text[16385];
    static char got[sizeof text];
    SSL *ssl = establish_with_libssl();
    memset(text, 'x', sizeof text - 1);
    assert_int_equal(say(text), strlen(text));
    assert_int_equal(SSL_read(ssl, got, sizeof got), strlen(text));
    assert_string_equal(got, text);

    int updates = 0;
    SSL_set_msg_callback(ssl, count_updates);
    SSL_set_msg_callback_arg(ssl, &updates);
    for (int record = 0; record < 66000; record++) {
        assert_int_equal(say("x"), 1);
        assert_int_equal(SSL_read(ssl, got, sizeof got), 1);
    }
    assert_int_equal(updates, 1);
    SSL_free(ssl);
}

static void it_reads_what_libssl_writes_with_padding_and_changes_of_key(void **state)
{
    (void)state;
    char got[8];
    const struct iovec room = {got, sizeof got};
    SSL *ssl = establish_with_libssl();
    for (size_t round = 0; round < 4; round++) {
        SSL_set_block_padding(ssl, 100 * round);
        assert_int_equal(SSL_write(ssl, "text\0", 6), 6);
        assert_int_equal(channel_read(&ends[DIALLER], &room, 1), 6);
        assert_string_equal(got, "text");
        assert_true(SSL_key_update(ssl, SSL_KEY_UPDATE_NOT_REQUESTED) && SSL_do_handshake(ssl) == 1);
    }
    SSL_shutdown(ssl);
    assert_int_equal(channel_read(&ends[DIALLER], &room, 1), -EPROTO);
    SSL_free(ssl);
}

static void every_byte_of_a_record_is_covered(void **state)
{
    enum { LENGTH = 5 + 1 + 1 + 16 };
    for (int place = 0; place < LENGTH; place++) {
        static uint8_t bytes[20000];
        establish();
        say("x");
        assert_int_equal(read(ends[CALLEE].fd, bytes, sizeof bytes), LENGTH);
        bytes[place] ^= (uint8_t)(1 << (place + 4) % 8);
        assert_int_equal(write(ends[DIALLER].fd, bytes, sizeof bytes), sizeof bytes);
        assert_int_equal(hear(bytes, sizeof bytes), -EBADMSG);
        close_sockets(state);
        make_sockets(state);
    }
}

#define test(function) cmocka_unit_test_setup_teardown(function, make_sockets, close_sockets)

int main(void)
{
    const struct CMUnitTest tests[] = {
        test(another_secret_is_refused),
        test(a_certificate_is_no_substitute_for_the_secret),
        test(the_keys_come_from_an_ephemeral_exchange),
        test(any_pieces_pass_through_a_narrow_socket),
        test(it_says_when_it_holds_input),
        test(a_write_to_a_closed_socket_says_so),
        test(altered_bytes_end_it_after_those_before),
        test(a_record_that_comes_twice_ends_it),
        test(every_byte_of_a_record_is_covered),
        test(libssl_reads_a_long_session_through_its_change_of_key),
        test(it_reads_what_libssl_writes_with_padding_and_changes_of_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
