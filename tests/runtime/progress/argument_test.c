/* A wrong argument to every public function. */
#include "job.h"

#include <stdlib.h>
#include <string.h>

#define invalid(call) gives(RH_INVALID, call)

/* The call is refused, and the log says which function and why. */
#define refused(cause, call) (invalid(call), assert_true(was_logged(cause)))

static char byte;
static const rh_layout one_byte = {&byte, 1, 1, 1, NULL};
static const rh_remote one_remote_byte = {.length = 1, .count = 1};
static const rh_update add = {.kind = RH_ADD, .width = 8};
static const rh_key no_key;

static rh_request *request;
static rh_result result;
static size_t count;

/* Nothing has started, and the context still works. */
static void check_untouched(void)
{
    rh_counters counters = counters_of(rank[0], RH_ALL_PEERS);
    assert_int_equal(counters.messages_sent + counters.puts + counters.gets + counters.atomics, 0);
    exchange(0, 0);
    ok(leave(0, PATIENCE, NULL));
}

static void null_context_is_an_error(void **state)
{
    (void)state;
    rh_error why;
    invalid(rh_init(NULL, NULL, &why));
    invalid(rh_open(NULL, NULL, NULL));
    invalid(rh_join(NULL, NULL, &request));
    invalid(rh_finalize(NULL, 0, &why));
    assert_true(rh_rank(NULL) == -1 && rh_size(NULL) == -1 && !rh_name(NULL) && !rh_uri(NULL));
    invalid(rh_wait(NULL, request, 0, &result));
    invalid(rh_wait_any(NULL, &request, 1, 0, &count, &result));
    invalid(rh_wait_all(NULL, &request, 1, 0, &result, NULL));
    invalid(rh_cancel(NULL, request));
    invalid(rh_flush(NULL, 0, 0, &why));
    invalid(rh_poll(NULL, 0));
    assert_int_equal(rh_descriptor(NULL), -1);
    invalid(rh_queue_create(NULL, &(rh_queue *){0}));
    invalid(rh_queue_destroy(NULL, NULL));
    invalid(rh_queue_read(NULL, NULL, &result, 1, 0, &count));
    invalid(rh_send(NULL, 0, TAG, &byte, 1, &request));
    invalid(rh_send_with(NULL, 0, TAG, &one_byte, NULL, &request));
    invalid(rh_recv(NULL, 0, TAG, 0, &byte, 1, &request));
    invalid(rh_recv_with(NULL, 0, TAG, 0, &one_byte, NULL, &request));
    invalid(rh_probe(NULL, 0, TAG, 0, 0, NULL, &result));
    invalid(rh_recv_claimed(NULL, NULL, &one_byte, NULL, &request));
    invalid(rh_handler_set(NULL, TAG, NULL, NULL));
    invalid(rh_fragment_take(NULL, &(rh_fragment *){0}, &(void *){0}));
    invalid(rh_fragment_give(NULL, NULL));
    invalid(rh_fragment_send(NULL, 0, TAG, NULL, 0, NULL, NULL));
    invalid(rh_context_limits(NULL, &(rh_limits){0}));
    invalid(rh_region_create(NULL, &byte, 1, RH_READ, &(rh_region *){0}));
    invalid(rh_region_destroy(NULL, NULL));
    invalid(rh_put(NULL, 0, no_key, 0, &byte, 1, NULL));
    invalid(rh_put_with(NULL, 0, &one_remote_byte, &one_byte, NULL, NULL));
    invalid(rh_get(NULL, 0, no_key, 0, &byte, 1, NULL));
    invalid(rh_get_with(NULL, 0, &one_remote_byte, &one_byte, NULL, NULL));
    invalid(rh_atomic(NULL, 0, no_key, 0, &add, NULL, NULL));
    invalid(rh_publish(NULL, "name", &byte, 1));
    invalid(rh_lookup(NULL, 0, "name", &byte, 1, 0, &result));
    invalid(rh_fence(NULL, 0, &why));
    invalid(rh_withdraw(NULL, "name"));
    invalid(rh_watch(NULL, 0, "name", 0, &one_byte, NULL, &request));
    invalid(rh_control_send(NULL, 0, TAG, &one_byte, NULL, &request));
    invalid(rh_control_recv(NULL, 0, TAG, 0, &one_byte, NULL, &request));
    invalid(rh_control_handler_set(NULL, TAG, NULL, NULL));
    invalid(rh_peer_add(NULL, "store.0", NULL, &request));
    invalid(rh_peer_remove(NULL, 0));
    invalid(rh_peer_list(NULL, 0, &(rh_peer_info *){0}, &count));
    invalid(rh_peer_status(NULL, 0, &why));
    invalid(rh_peer_abort(NULL, 0));
    invalid(rh_event_read(NULL, 0, &(rh_event){0}));
    invalid(rh_peer_counters(NULL, 0, &(rh_counters){0}));
    invalid(rh_interface_counters(NULL, 0, (char[RH_INTERFACE_MAX]){0}, &(rh_counters){0}));
    invalid(rh_rail_describe(NULL, 0, 0, &(rh_rail_info){0}));
    invalid(rh_rail_pin(NULL, 0, 0));
    invalid(rh_dump(NULL, 0, &(char *){0}));
    assert_non_null(rh_status_text((rh_status)12345));
}

static void wrong_options_open_nothing(void **state)
{
    (void)state;
    const unsigned alone = RH_NO_ENVIRONMENT | RH_NO_LAUNCHER;
    rh_context *rh;
    rh_error why;
    invalid(rh_open(&(rh_options){.flags = 1 << 20}, &rh, &why));
    invalid(rh_open_abi(RH_ABI + 1, NULL, &rh, &why));
    gives(RH_BAD_CONFIG,
          rh_init(&(rh_options){alone, .settings = (const char *[]){"rank", NULL}}, &rh, &why));
    gives(RH_BAD_CONFIG, rh_init(&(rh_options){alone, .yaml = "{links"}, &rh, &why));
    gives(RH_BAD_CONFIG, rh_init(&(rh_options){alone, .file = "/nowhere/job.yaml"}, &rh, &why));
    assert_null(rh);
    open_rank(1, 2, NULL);
    ok(rh_join(rank[1], "no address at all", &request));
    assert_int_not_equal(rh_wait(rank[1], request, PATIENCE, &result), RH_OK);
    assert_says(result.message, "no address at all");
    refused("already", rh_join(rank[1], NULL, &request));
}

static void program_built_for_a_later_version_is_refused(void **state)
{
    (void)state;
    start_job(1);
    refused("later version", rh_send_with_abi(RH_ABI + 1, rank[0], 0, TAG, &one_byte, NULL, NULL));
    refused("later version", rh_context_limits_abi(RH_ABI + 1, rank[0], &(rh_limits){0}));
}

static void use_wrong_peer(rh_peer peer, bool any_is_wrong, bool all_is_wrong)
{
    rh_context *rh = rank[0];
    refused("rh_send: there is no peer", rh_send(rh, peer, TAG, &byte, 1, &request));
    assert_null(request);
    refused("rh_send_with:", rh_send_with(rh, peer, TAG, &one_byte, NULL, NULL));
    refused("rh_put:", rh_put(rh, peer, no_key, 0, &byte, 1, NULL));
    refused("rh_put_with:", rh_put_with(rh, peer, &one_remote_byte, &one_byte, NULL, NULL));
    refused("rh_get:", rh_get(rh, peer, no_key, 0, &byte, 1, NULL));
    refused("rh_get_with:", rh_get_with(rh, peer, &one_remote_byte, &one_byte, NULL, NULL));
    refused("rh_atomic:", rh_atomic(rh, peer, no_key, 0, &add, NULL, NULL));
    refused("rh_peer_abort:", rh_peer_abort(rh, peer));
    invalid(rh_peer_status(rh, peer, NULL));
    if (any_is_wrong) {
        refused("rh_recv:", rh_recv(rh, peer, TAG, 0, &byte, 1, &request));
        refused("rh_recv_with:", rh_recv_with(rh, peer, TAG, 0, &one_byte, NULL, &request));
        refused("rh_probe:", rh_probe(rh, peer, TAG, 0, 0, NULL, &result));
        refused("rh_lookup:", rh_lookup(rh, peer, "name", &byte, 1, 0, &result));
    }
    if (all_is_wrong) {
        refused("rh_flush:", rh_flush(rh, peer, 0, NULL));
        refused("rh_peer_counters:", rh_peer_counters(rh, peer, &(rh_counters){0}));
        refused("rh_dump:", rh_dump(rh, peer, &(char *){0}));
    }
}

static void peer_must_exist(void **state)
{
    (void)state;
    start_job(1);
    use_wrong_peer(1, true, true);
    use_wrong_peer(-3, true, true);
    use_wrong_peer((rh_peer)1 << 32, true, true);
    use_wrong_peer(INT64_MIN, true, true);
    use_wrong_peer(RH_ANY_PEER, false, true);
    use_wrong_peer(RH_ALL_PEERS, true, false);
    check_untouched();
}

static void memory_must_be_possible(void **state)
{
    (void)state;
    start_job(1);
    rh_context *rh = rank[0];
    const rh_layout layouts[] = {
        rh_buffer(NULL, 1),
        rh_buffer(&byte, SIZE_MAX),
        rh_strided(NULL, 1, 2, 2),
        rh_strided(&byte, 1 << 20, 1, SIZE_MAX / 2),
        rh_strided(&byte, 1, SIZE_MAX / 2, 4),
        rh_iovec(NULL, 2),
        rh_iovec(&(struct iovec){&byte, 1}, SIZE_MAX),
        rh_iovec(&(struct iovec){NULL, 1}, 1),
        rh_iovec((struct iovec[]){{&byte, PTRDIFF_MAX}, {&byte, PTRDIFF_MAX}, {&byte, 9}}, 3),
    };
    for (size_t i = 0; i <= COUNT_OF(layouts); i++) {
        const rh_layout *layout = i < COUNT_OF(layouts) ? &layouts[i] : NULL;
        refused("rh_send_with:", rh_send_with(rh, 0, TAG, layout, NULL, NULL));
        refused("rh_recv_with:", rh_recv_with(rh, 0, TAG, 0, layout, NULL, &request));
        refused("rh_put_with:", rh_put_with(rh, 0, &one_remote_byte, layout, NULL, NULL));
        refused("rh_get_with:", rh_get_with(rh, 0, &one_remote_byte, layout, NULL, NULL));
    }
    for (const rh_layout *plain = layouts; plain < layouts + 2; plain++) {
        refused("rh_send:", rh_send(rh, 0, TAG, plain->base, plain->length, NULL));
        refused("rh_recv:", rh_recv(rh, 0, TAG, 0, plain->base, plain->length, &request));
        refused("rh_put:", rh_put(rh, 0, no_key, 0, plain->base, plain->length, NULL));
        refused("rh_get:", rh_get(rh, 0, no_key, 0, plain->base, plain->length, NULL));
        refused("rh_region_create:",
                rh_region_create(rh, plain->base, plain->length, RH_READ, &(rh_region *){0}));
        refused("rh_lookup:", rh_lookup(rh, 0, "name", plain->base, plain->length, 0, NULL));
        assert_int_not_equal(rh_publish(rh, "name", plain->base, plain->length), RH_OK);
    }
    check_untouched();
}

static void remote_side_must_be_as_long_as_the_local_one(void **state)
{
    (void)state;
    start_job(1);
    const rh_remote remotes[] = {
        rh_remote_range(no_key, 0, 2),
        rh_remote_strided(no_key, 0, UINT64_MAX, 1, UINT64_MAX),
        rh_remote_extents(no_key, NULL, 1),
        rh_remote_extents(no_key, &(rh_extent){0, 1}, SIZE_MAX),
        rh_remote_extents(no_key, (rh_extent[]){{0, UINT64_MAX}, {0, 2}}, 2),
    };
    for (size_t i = 0; i <= COUNT_OF(remotes); i++) {
        const rh_remote *remote = i < COUNT_OF(remotes) ? &remotes[i] : NULL;
        refused("rh_put_with:", rh_put_with(rank[0], 0, remote, &one_byte, NULL, NULL));
        refused("rh_get_with:", rh_get_with(rank[0], 0, remote, &one_byte, NULL, NULL));
    }
    check_untouched();
}

static void never_called(rh_context *rh, const rh_result *outcome)
{
    must(!rh && !outcome);
}

static void choices_must_fit_the_operation(void **state)
{
    (void)state;
    start_job(1);
    rh_context *rh = rank[0];
    rh_queue *queue;
    ok(rh_queue_create(rh, &queue));
    refused("flag", rh_send_with(rh, 0, TAG, &one_byte, &(rh_op){.flags = RH_NOTIFY}, NULL));
    refused("flag", rh_recv_with(rh, 0, TAG, 0, &one_byte, &(rh_op){.flags = RH_MATCHED}, &request));
    refused("flag", rh_put_with(rh, 0, &one_remote_byte, &one_byte, &(rh_op){.flags = RH_MATCHED}, NULL));
    refused("flag", rh_get_with(rh, 0, &one_remote_byte, &one_byte, &(rh_op){.flags = RH_MATCHED}, NULL));
    refused("flag", rh_atomic(rh, 0, no_key, 0, &add, &(rh_op){.flags = 1 << 30}, NULL));
    refused("both",
            rh_send_with(rh, 0, TAG, &one_byte, &(rh_op){.callback = never_called, .queue = queue}, NULL));
    refused("header", rh_send_with(rh, 0, TAG, &one_byte, &(rh_op){.header_length = 1}, NULL));
    rh_op headed = {.header = &byte, .header_length = 1};
    refused("header", rh_put_with(rh, 0, &one_remote_byte, &one_byte, &headed, NULL));
    headed.header_length = RH_HEADER_MAX + 1;
    refused("header", rh_send_with(rh, 0, TAG, &one_byte, &headed, NULL));
    refused("needs a request", rh_recv(rh, 0, TAG, 0, &byte, 1, NULL));
    refused("update", rh_atomic(rh, 0, no_key, 0, NULL, NULL, NULL));
    refused("kind",
            rh_atomic(rh, 0, no_key, 0, &(rh_update){.kind = (rh_atomic_kind)-1, .width = 8}, NULL, NULL));
    refused("width", rh_atomic(rh, 0, no_key, 0, &(rh_update){.width = 2}, NULL, NULL));
    refused("rights", rh_region_create(rh, &byte, 1, 0, &(rh_region *){0}));
    refused("rights", rh_region_create(rh, &byte, 1, 4, &(rh_region *){0}));
    refused("name", rh_publish(rh, NULL, &byte, 1));
    refused("name", rh_publish(rh, "", &byte, 1));
    refused("name", rh_lookup(rh, 0, memset(zeros(1000), 'x', 999), &byte, 1, 0, NULL));
    ok(rh_queue_destroy(rh, queue));
    check_untouched();
}

static void answers_need_somewhere_to_go(void **state)
{
    (void)state;
    start_job(1);
    rh_context *rh = rank[0];
    rh_queue *queue;
    ok(rh_queue_create(rh, &queue));
    refused("nowhere", rh_queue_create(rh, NULL));
    refused("nowhere", rh_queue_read(rh, queue, NULL, 1, 0, &count));
    refused("nowhere", rh_queue_read(rh, queue, &result, 0, 0, &count));
    refused("nowhere", rh_queue_read(rh, queue, &result, 1, 0, NULL));
    refused("nowhere", rh_fragment_take(rh, NULL, &(void *){0}));
    refused("nowhere", rh_fragment_take(rh, &(rh_fragment *){0}, NULL));
    refused("nowhere", rh_context_limits(rh, NULL));
    refused("nowhere", rh_region_create(rh, &byte, 1, RH_READ, NULL));
    refused("nowhere", rh_event_read(rh, 0, NULL));
    refused("nowhere", rh_peer_counters(rh, 0, NULL));
    refused("nowhere", rh_interface_counters(rh, 0, NULL, &(rh_counters){0}));
    refused("nowhere", rh_interface_counters(rh, 0, (char[RH_INTERFACE_MAX]){0}, NULL));
    refused("nowhere", rh_rail_describe(rh, 0, 0, NULL));
    refused("rh_rail_describe:", rh_rail_describe(rh, RH_ALL_PEERS, 0, &(rh_rail_info){0}));
    refused("rh_rail_pin:", rh_rail_pin(rh, RH_ANY_PEER, 0));
    refused("nowhere", rh_dump(rh, 0, NULL));
    refused("rh_wait_any:", rh_wait_any(rh, NULL, 1, PATIENCE, &count, &result));
    refused("rh_wait_any:", rh_wait_any(rh, NULL, 0, PATIENCE, &count, &result));
    refused("rh_wait_all:", rh_wait_all(rh, NULL, 1, PATIENCE, &result, NULL));
    check_untouched();
}

static void use_wrong_handle(void *handle)
{
    rh_context *rh = rank[0];
    rh_request *list[] = {handle};
    refused("no such request", rh_wait(rh, handle, PATIENCE, &result));
    refused("no such request", rh_wait_any(rh, list, 1, PATIENCE, &count, &result));
    refused("no such request", rh_cancel(rh, handle));
    refused("no such queue", rh_queue_read(rh, handle, &result, 1, PATIENCE, &count));
    refused("no such queue", rh_queue_destroy(rh, handle));
    refused("no such claim", rh_recv_claimed(rh, handle, &one_byte, NULL, &request));
    refused("no such fragment", rh_fragment_give(rh, handle));
    refused("no such fragment", rh_fragment_send(rh, 0, TAG, handle, 0, NULL, NULL));
    refused("no such region", rh_region_destroy(rh, handle));
    if (!handle)
        return;
    refused("no such request", rh_wait_all(rh, list, 1, PATIENCE, &result, NULL));
    refused("no such queue", rh_send_with(rh, 0, TAG, &one_byte, &(rh_op){.queue = handle}, NULL));
}

struct handles {
    rh_request *request;
    rh_queue *queue;
    rh_claim *claim;
    rh_fragment *fragment;
    rh_region *region;
};

static struct handles take_one_of_each(int number)
{
    struct handles handles;
    rh_context *rh = rank[number];
    ok(rh_send(rh, number, TAG, NULL, 0, &handles.request));
    ok(rh_queue_create(rh, &handles.queue));
    ok(rh_probe(rh, number, TAG, RH_EXACT_TAG, PATIENCE, &handles.claim, NULL));
    ok(rh_fragment_take(rh, &handles.fragment, &(void *){0}));
    ok(rh_region_create(rh, &byte, 1, RH_READ, &handles.region));
    return handles;
}

static void use_wrong_handles(struct handles handles)
{
    void *all[] = {handles.request, handles.queue, handles.claim, handles.fragment, handles.region};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        use_wrong_handle(all[i]);
}

static void handle_that_is_stale_foreign_or_made_up_is_an_error(void **state)
{
    (void)state;
    start_job(2);
    rh_context *rh = rank[0];
    struct handles stale = take_one_of_each(0);
    refused("no such queue", rh_queue_destroy(rh, (rh_queue *)stale.fragment));
    refused("fragment holds", rh_fragment_send(rh, 0, TAG, stale.fragment, 1 << 30, NULL, NULL));
    refused("no peer", rh_fragment_send(rh, 2, TAG, stale.fragment, 0, NULL, NULL));
    refused("needs a request", rh_recv_claimed(rh, stale.claim, &one_byte, NULL, NULL));
    completes(rh, stale.request);
    ok(rh_queue_destroy(rh, stale.queue));
    ok(rh_recv_claimed(rh, stale.claim, NULL, NULL, NULL));
    ok(rh_fragment_give(rh, stale.fragment));
    ok(rh_region_destroy(rh, stale.region));

    take_one_of_each(0);
    use_wrong_handles(stale);
    use_wrong_handles(take_one_of_each(1));
    use_wrong_handle(NULL);
    use_wrong_handle(&byte);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(null_context_is_an_error),
        job_test(wrong_options_open_nothing),
        job_test(program_built_for_a_later_version_is_refused),
        job_test(peer_must_exist),
        job_test(memory_must_be_possible),
        job_test(remote_side_must_be_as_long_as_the_local_one),
        job_test(choices_must_fit_the_operation),
        job_test(answers_need_somewhere_to_go),
        job_test(handle_that_is_stale_foreign_or_made_up_is_an_error),
    };
    return run_on_first_link(tests);
}
