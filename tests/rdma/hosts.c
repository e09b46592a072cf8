#include "hosts.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum { WARNINGS_MAX = 64, MESSAGES = 24, LONGEST = 300000 };

static struct {
    pthread_mutex_t lock;
    size_t count;
    char lines[WARNINGS_MAX][RH_DIAGNOSIS_MAX];
} warnings = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void keep_warning(void *user, rh_log_level level, const char *line)
{
    (void)user;
    pthread_mutex_lock(&warnings.lock);
    if (level == RH_LOG_WARN && warnings.count < WARNINGS_MAX)
        snprintf(warnings.lines[warnings.count++], sizeof *warnings.lines, "%s", line);
    pthread_mutex_unlock(&warnings.lock);
}

size_t warnings_with(const char *text)
{
    size_t count = 0;
    pthread_mutex_lock(&warnings.lock);
    for (size_t i = 0; i < warnings.count; i++)
        count += strstr(warnings.lines[i], text) != NULL;
    pthread_mutex_unlock(&warnings.lock);
    return count;
}

void connect_hosts(const char *setting)
{
    log_also_to(keep_warning);
    open_rank(0, 2, (const char *[]){"rdma.devices=model0", setting, NULL});
    open_rank(1, 2, (const char *[]){"rdma.devices=model1", setting, NULL});
    join_job(2);
    exchange(0, 1);
}

void await_rdma(size_t rails)
{
    await_rdma_rails(0, 1, rails);
    await_rdma_rails(1, 0, rails);
    await_rdma_traffic(0, 1);
    await_rdma_traffic(1, 0);
}

void start_hosts(struct model_setup setup)
{
    model_reset(setup);
    connect_hosts(NULL);
    await_rdma((size_t)setup.ports);
}

int end_hosts(void **state)
{
    end_job(state);
    warnings.count = 0;
    return model_counts().open_devices ? -1 : 0;
}

uint64_t rails_failed(void)
{
    return counters_of(rank[0], 1).rails_failed + counters_of(rank[1], 0).rails_failed;
}

void transfer(const void *data, void *buffer, size_t length)
{
    rh_request *received;
    rh_request *sent;
    ok(rh_recv(rank[1], 0, TAG, RH_EXACT_TAG, buffer, length, &received));
    ok(rh_send(rank[0], 1, TAG, data, length, &sent));
    assert_int_equal(completes(rank[1], received).length, length);
    completes(rank[0], sent);
    assert_true(!memcmp(buffer, data, length));
}

static size_t length_of(unsigned number)
{
    static const size_t lengths[] = {8, 0, 5000, LONGEST, 33, EAGER, 16000};
    return lengths[number % COUNT_OF(lengths)];
}

static void receive_in_order(const uint8_t *data)
{
    uint8_t *buffer = zeros(LONGEST);
    for (unsigned number = 0; number < MESSAGES; number++) {
        rh_request *request;
        ok(rh_recv(rank[1], 0, 0, RH_ANY_TAG, buffer, LONGEST, &request));
        rh_result result = completes(rank[1], request);
        assert_int_equal(result.tag, number);
        assert_int_equal(result.length, length_of(number));
        assert_true(!memcmp(buffer, data + number, result.length));
    }
}

void run_traffic(void (*midway)(void))
{
    const rh_update add = {.kind = RH_ADD, .width = 8, .operand = 1};
    uint64_t *count = zeros(sizeof *count);
    uint8_t *data = pattern(LARGE, 1);
    uint8_t *put = zeros(LARGE);
    uint8_t *got = zeros(LARGE);
    rh_key counter = offer(rank[1], count, sizeof *count, RH_WRITE);
    rh_key source = offer(rank[1], data, LARGE, RH_READ);
    ok(rh_put(rank[0], 1, offer(rank[1], put, LARGE, RH_WRITE), 0, data, LARGE, NULL));
    ok(rh_get(rank[0], 1, source, 0, got, LARGE, NULL));
    for (unsigned number = 0; number < MESSAGES; number++) {
        if (midway && number == MESSAGES / 2)
            midway();
        ok(rh_send(rank[0], 1, number, data + number, length_of(number), NULL));
        ok(rh_atomic(rank[0], 1, counter, 0, &add, NULL, NULL));
    }
    receive_in_order(data);
    ok(rh_flush(rank[0], 1, PATIENCE, NULL));
    gives(RH_TIMEOUT, rh_probe(rank[1], 0, 0, RH_ANY_TAG, 0, NULL, NULL));
    assert_int_equal(*count, MESSAGES);
    assert_true(!memcmp(put, data, LARGE) && !memcmp(got, data, LARGE));
}
