/* The control plane through the public API alone: contexts in this process, on loopback, set up from code.
 * The fixture ends those that a test leaves open. */
#pragma once

#include <railhead.h>
#include <stdbool.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    PATIENCE = 60000, /* ms, for what must happen */
    A_WHILE = 20,     /* ms, for what must not */
    TAG = 7,
};

/* These take settings such as "job=store". The first only listens; the second also joins. */
#define listening(...) open_context((const char *[]){__VA_ARGS__, NULL})
#define process(...) joined(listening(__VA_ARGS__))
rh_context *open_context(const char *const *settings);
rh_context *joined(rh_context *rh);

/* More settings for all later contexts, such as "control=udp udp.mtu=500". They take the two lists in
 * turn. */
void alternate_settings(const char *even, const char *odd);

/* The job "train", whose tree has radix 2, by the split start. */
void start_job(rh_context **ranks, int size);

/* All of them enter a fence, and must come out of it well. */
void fence_all(rh_context **ranks, int size);

/* The second must succeed. */
rh_status finalize(rh_context *rh, rh_error *why);
void leave(rh_context *rh);

#define service_test(function) cmocka_unit_test_teardown(function, end_contexts)
#define at_level(function, level)                                                                            \
    {                                                                                                        \
#function " with " level, function, NULL, end_contexts, "security=" level                            \
    }
#define at_both_levels(function) at_level(function, "auth"), at_level(function, "encrypt")
int end_contexts(void **state);

#define gives(status, call) assert_string_equal(rh_status_text(call), rh_status_text(status))
#define ok(call) gives(RH_OK, call)

/* These wait for a request, and return its result. */
#define ends_with(status, rh, request) check_end(rh, request, status, __FILE__, __LINE__)
#define completes(rh, request) ends_with(RH_OK, rh, request)
rh_result check_end(rh_context *rh, rh_request *request, rh_status expected, const char *file, int line);

#define assert_says(text, part) check_text(text, part, __FILE__, __LINE__)
void check_text(const char *text, const char *part, const char *file, int line);

/* Passes over events of other kinds. */
rh_event await_event(rh_context *rh, rh_event_kind kind);

/* Each starts one operation. Texts travel with their terminators. */
rh_request *start_add(rh_context *rh, const char *uri);
rh_request *start_send(rh_context *rh, rh_peer peer, uint64_t tag, const char *text);
rh_request *start_recv(rh_context *rh, rh_peer peer, uint64_t tag, void *buffer, size_t capacity);
rh_request *start_watch(rh_context *rh, rh_peer peer, const char *name, uint64_t seen, char buffer[64]);

/* Each waits for its end, which must be good. */
rh_peer add(rh_context *rh, const char *uri);
void publish(rh_context *rh, const char *name, const char *text);
rh_result gets_control(rh_context *rh, rh_peer peer, uint64_t tag, const char *text);
rh_result finds_value(rh_context *rh, rh_peer peer, const char *name, const char *text);

/* A message on a rail. Gives the number that the receiver has for the sender. */
rh_peer pass_message(rh_context *from, rh_peer peer, rh_context *to);
