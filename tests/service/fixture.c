#include "fixture.h"

#include <stdio.h>
#include <string.h>

enum { CONTEXTS_MAX = 16, SETTINGS_MAX = 16 };

static rh_context *contexts[CONTEXTS_MAX];
static const char *alternatives[2] = {"", ""};

void alternate_settings(const char *even, const char *odd)
{
    alternatives[0] = even;
    alternatives[1] = odd;
}

static rh_context **place_of(const rh_context *rh)
{
    size_t place = 0;
    while (place < CONTEXTS_MAX - 1 && contexts[place] != rh)
        place++;
    assert_ptr_equal(contexts[place], rh);
    return &contexts[place];
}

/* A process without a key admits others that have none. */
rh_context *open_context(const char *const *settings)
{
    const char *all[SETTINGS_MAX] = {"network.include=lo", "log.level=off"};
    size_t count = 2;
    rh_context **place = place_of(NULL);
    char more[256];
    snprintf(more, sizeof more, "%s", alternatives[(place - contexts) % 2]);
    for (char *rest = more; rest && *rest;)
        all[count++] = strsep(&rest, " ");
    while (*settings)
        all[count++] = *settings++;
    rh_error why;
    rh_open(&((rh_options){.flags = RH_NO_ENVIRONMENT | RH_NO_LAUNCHER, .settings = all}), place, &why);
    assert_string_equal(why.message, "");
    return *place;
}

rh_context *joined(rh_context *rh)
{
    rh_request *request;
    ok(rh_join(rh, NULL, &request));
    completes(rh, request);
    return rh;
}

void start_job(rh_context **ranks, int size)
{
    rh_request *requests[CONTEXTS_MAX];
    for (int rank = 0; rank < size; rank++) {
        char rank_text[32];
        char size_text[32];
        snprintf(rank_text, sizeof rank_text, "rank=%d", rank);
        snprintf(size_text, sizeof size_text, "size=%d", size);
        ranks[rank] = listening("job=train", "tree.radix=2", rank_text, size_text);
    }
    for (int rank = size; rank-- > 0;)
        ok(rh_join(ranks[rank], rh_uri(ranks[0]), &requests[rank]));
    for (int rank = 0; rank < size; rank++)
        completes(ranks[rank], requests[rank]);
}

void fence_all(rh_context **ranks, int size)
{
    for (int rank = 0; rank < size - 1; rank++)
        gives(RH_TIMEOUT, rh_fence(ranks[rank], 0, NULL));
    for (int rank = size; rank-- > 0;)
        ok(rh_fence(ranks[rank], PATIENCE, NULL));
}

rh_status finalize(rh_context *rh, rh_error *why)
{
    *place_of(rh) = NULL;
    return rh_finalize(rh, PATIENCE, why);
}

void leave(rh_context *rh)
{
    rh_error why;
    finalize(rh, &why);
    assert_string_equal(why.message, "");
}

int end_contexts(void **state)
{
    (void)state;
    for (size_t place = CONTEXTS_MAX; place-- > 0; contexts[place] = NULL)
        if (contexts[place])
            rh_finalize(contexts[place], 0, NULL);
    return 0;
}

rh_result check_end(rh_context *rh, rh_request *request, rh_status expected, const char *file, int line)
{
    rh_result result;
    if (rh_wait(rh, request, PATIENCE, &result) != expected) {
        print_error("wanted \"%s\", got \"%s\": %s\n", rh_status_text(expected),
                    rh_status_text(result.status), result.message);
        _fail(file, line);
    }
    return result;
}

void check_text(const char *text, const char *part, const char *file, int line)
{
    if (strstr(text, part))
        return;
    print_error("\"%s\" does not say \"%s\"\n", text, part);
    _fail(file, line);
}

rh_event await_event(rh_context *rh, rh_event_kind kind)
{
    rh_event event;
    do
        ok(rh_event_read(rh, PATIENCE, &event));
    while (event.kind != kind);
    return event;
}

rh_request *start_add(rh_context *rh, const char *uri)
{
    rh_request *request;
    ok(rh_peer_add(rh, uri, NULL, &request));
    return request;
}

rh_request *start_send(rh_context *rh, rh_peer peer, uint64_t tag, const char *text)
{
    rh_request *request;
    rh_layout data = rh_buffer(text, strlen(text) + 1);
    ok(rh_control_send(rh, peer, tag, &data, NULL, &request));
    return request;
}

rh_request *start_recv(rh_context *rh, rh_peer peer, uint64_t tag, void *buffer, size_t capacity)
{
    rh_request *request;
    rh_layout layout = rh_buffer(buffer, capacity);
    ok(rh_control_recv(rh, peer, tag, RH_EXACT_TAG, &layout, NULL, &request));
    return request;
}

rh_request *start_watch(rh_context *rh, rh_peer peer, const char *name, uint64_t seen, char buffer[64])
{
    rh_request *request;
    rh_layout layout = rh_buffer(buffer, 64);
    ok(rh_watch(rh, peer, name, seen, &layout, NULL, &request));
    return request;
}

rh_peer add(rh_context *rh, const char *uri)
{
    return completes(rh, start_add(rh, uri)).peer;
}

void publish(rh_context *rh, const char *name, const char *text)
{
    ok(rh_publish(rh, name, text, strlen(text) + 1));
}

rh_result gets_control(rh_context *rh, rh_peer peer, uint64_t tag, const char *text)
{
    char got[64];
    rh_result result = completes(rh, start_recv(rh, peer, tag, got, sizeof got));
    assert_string_equal(got, text);
    return result;
}

rh_result finds_value(rh_context *rh, rh_peer peer, const char *name, const char *text)
{
    char got[64];
    rh_result result;
    rh_lookup(rh, peer, name, got, sizeof got, PATIENCE, &result);
    assert_string_equal(result.message, "");
    assert_string_equal(got, text);
    return result;
}

rh_peer pass_message(rh_context *from, rh_peer peer, rh_context *to)
{
    char got[8];
    rh_request *received;
    ok(rh_send(from, peer, TAG, "hello", 6, NULL));
    ok(rh_flush(from, peer, PATIENCE, NULL));
    ok(rh_recv(to, RH_ANY_PEER, TAG, RH_EXACT_TAG, got, sizeof got, &received));
    rh_peer sender = completes(to, received).peer;
    assert_string_equal(got, "hello");
    return sender;
}
