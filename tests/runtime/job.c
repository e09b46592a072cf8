#include "job.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { SETTINGS_MAX = 16, SETTING_MAX = 32, THREADS_MAX = 64, URI_MAX = 1024, EXCHANGE_TAG = 0x7e57 };

static const struct link {
    const char *name;
    const char *variant;
} links[] = {{"tcp", "tcp.nodelay=true"},
             {"shm", "shm.single_copy=true"},
             {"shm", "shm.ring_size=64KiB"} /* with CMA */};

/* These need a device, so they run only when LINK names one. */
static const struct link sealed_rdma = {"rdma", "security=auto"};
static const struct link plain_rdma = {"rdma", "security=auth"};

rh_context *rank[RANKS_MAX];
static const struct link *current_link;
static const struct link *chosen_link; /* which a test with a child may have to leave */
static pid_t child;

/* The messages by which start_job() waited for RDMA. */
static uint64_t own_messages[RANKS_MAX][RANKS_MAX];

static struct allocation {
    struct allocation *next;
    void *memory;
} * allocations;

static struct {
    pthread_mutex_t lock;
    char text[1 << 16];
} logged = {.lock = PTHREAD_MUTEX_INITIALIZER};

static rh_log_fn *other_sink;

void log_also_to(rh_log_fn *sink)
{
    other_sink = sink;
}

static void keep_line(void *user, rh_log_level level, const char *line)
{
    if (other_sink)
        other_sink(user, level, line);
    pthread_mutex_lock(&logged.lock);
    size_t used = strlen(logged.text);
    snprintf(logged.text + used, sizeof logged.text - used, "%s\n", line);
    pthread_mutex_unlock(&logged.lock);
}

bool was_logged(const char *text)
{
    pthread_mutex_lock(&logged.lock);
    bool found = strstr(logged.text, text);
    logged.text[0] = '\0';
    pthread_mutex_unlock(&logged.lock);
    return found;
}

static void print_log(void)
{
    pthread_mutex_lock(&logged.lock);
    fputs(logged.text, stderr);
    pthread_mutex_unlock(&logged.lock);
}

/* ---- Starting and ending ---- */

rh_context *open_rank(int number, int size, const char *const *settings)
{
    char own[4][SETTING_MAX];
    snprintf(own[0], SETTING_MAX, "rank=%d", number);
    snprintf(own[1], SETTING_MAX, "size=%d", size);
    snprintf(own[2], SETTING_MAX, "links=%s", current_link->name);
    snprintf(own[3], SETTING_MAX, "%s", current_link->variant);
    const char *all[SETTINGS_MAX] = {own[0], own[1], own[2], own[3]};
    for (size_t i = 0; settings && settings[i]; i++)
        all[COUNT_OF(own) + i] = settings[i];
    const rh_options options = {
        .flags = RH_NO_ENVIRONMENT | RH_NO_LAUNCHER,
        .yaml = "{job: test, key: a key for the tests, network: {include: lo}}",
        .settings = all,
        .log = keep_line,
    };
    rh_error why;
    if (rh_open(&options, &rank[number], &why) != RH_OK)
        give_up(why.message, __FILE__, __LINE__);
    return rank[number];
}

rh_rail_info rails_of(int from, int to, const char *link, size_t *count)
{
    rh_rail_info sum = {0};
    rh_rail_info rail;
    *count = 0;
    for (size_t index = 0; rh_rail_describe(rank[from], to, index, &rail) == RH_OK; index++) {
        if (strcmp(rail.link, link) != 0)
            continue;
        ++*count;
        rail.bytes_sent += sum.bytes_sent;
        rail.bytes_received += sum.bytes_received;
        sum = rail;
    }
    return sum;
}

size_t rdma_rails(int from, int to)
{
    size_t count;
    rails_of(from, to, "rdma", &count);
    return count;
}

void await_rdma_rails(int from, int to, size_t count)
{
    for (int64_t deadline = now_ms() + PATIENCE; rdma_rails(from, to) != count; rh_poll(rank[from], 1))
        must(now_ms() < deadline);
}

static uint64_t sent_by_rdma(int from, int to)
{
    return rails_of(from, to, "rdma", &(size_t){0}).bytes_sent;
}

/* Messages stay on the TCP rail until it has delivered those that it has. */
uint64_t await_rdma_traffic(int from, int to)
{
    enum { LENGTH = 512 }; /* more than the frames that a rail sends by itself meanwhile */
    static const char message[LENGTH];
    char buffer[LENGTH];
    uint64_t before;
    uint64_t count = 0;
    int64_t deadline = now_ms() + PATIENCE;
    do {
        must(now_ms() < deadline);
        before = sent_by_rdma(from, to);
        rh_request *received;
        ok(rh_recv(rank[to], from, EXCHANGE_TAG, RH_EXACT_TAG, buffer, LENGTH, &received));
        ok(rh_send(rank[from], to, EXCHANGE_TAG, message, LENGTH, NULL));
        completes(rank[to], received);
        ok(rh_flush(rank[from], to, PATIENCE, NULL));
        count++;
    } while (sent_by_rdma(from, to) < before + LENGTH);
    return count;
}

static bool is_on_rdma(void)
{
    return !strcmp(current_link->name, "rdma");
}

static void connect_by_rdma(int size)
{
    for (int from = 0; from < size; from++)
        for (int to = 0; to < size; to++)
            own_messages[from][to] = from == to ? 0 : await_rdma_traffic(from, to);
}

void join_job(int size)
{
    rh_request *joined[RANKS_MAX];
    for (int number = 0; number < size; number++)
        ok(rh_join(rank[number], rh_uri(rank[0]), &joined[number]));
    for (int number = 0; number < size; number++)
        completes(rank[number], joined[number]);
}

void start_job_with(int size, const char *const *settings)
{
    for (int number = 0; number < size; number++)
        open_rank(number, size, settings);
    join_job(size);
    if (is_on_rdma())
        connect_by_rdma(size);
}

static _Noreturn void be_child(int from_parent, size_t region_length)
{
    char root[URI_MAX] = "";
    must(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && read(from_parent, root, sizeof root - 1) > 0);
    rh_context *rh = open_rank(1, 2, NULL);
    rh_key key = offer(rh, zeros(region_length), region_length, RH_READ | RH_WRITE);
    must(rh_join(rh, root, NULL) == RH_OK);
    must(rh_send(rh, 0, EXCHANGE_TAG, &key, sizeof key, NULL) == RH_OK);
    for (;;)
        pause();
}

/* The fork comes first, while this process has no other thread. */
rh_key start_job_with_child(size_t region_length)
{
    if (is_on_rdma() && getenv("VERBS_MODEL"))
        current_link = &links[0];
    int ends[2];
    assert_return_code(pipe(ends), 0);
    child = fork();
    assert_return_code(child, 0);
    if (child == 0)
        be_child(ends[0], region_length);
    const char *uri = rh_uri(open_rank(0, 2, NULL));
    assert_true(write(ends[1], uri, strlen(uri)) > 0);
    close(ends[0]);
    close(ends[1]);

    rh_key key;
    rh_request *request;
    ok(rh_join(rank[0], uri, &request));
    completes(rank[0], request);
    ok(rh_recv(rank[0], 1, EXCHANGE_TAG, RH_EXACT_TAG, &key, sizeof key, &request));
    completes(rank[0], request);
    if (is_on_rdma()) {
        poll_until(rank[0], rdma_rails(0, 1));
        ok(rh_flush(rank[0], 1, PATIENCE, NULL));
    }
    return key;
}

void signal_child(int number)
{
    assert_return_code(kill(child, number), 0);
}

void stop_child(void)
{
    signal_child(SIGSTOP);
    assert_int_equal(waitpid(child, NULL, WUNTRACED), child);
}

rh_status leave(int number, int timeout_ms, rh_error *why)
{
    rh_context *rh = rank[number];
    rank[number] = NULL;
    return rh_finalize(rh, timeout_ms, why);
}

static void leave_at_once(int number)
{
    if (rank[number])
        leave(number, 0, NULL);
}

int end_job(void **state)
{
    (void)state;
    if (child > 0) {
        kill(child, SIGKILL);
        waitpid(child, NULL, 0);
        child = 0;
    }
    run_threads(RANKS_MAX, leave_at_once);
    for (struct allocation *first; (first = allocations); free(first)) {
        allocations = first->next;
        free(first->memory);
    }
    was_logged("");
    other_sink = NULL;
    current_link = chosen_link;
    memset(own_messages, 0, sizeof own_messages);
    return 0;
}

static int run_on(const struct link *link, const struct CMUnitTest *tests, size_t count)
{
    if (getenv("ONLY"))
        cmocka_set_test_filter(getenv("ONLY"));
    current_link = link;
    chosen_link = link;
    print_message("links: %s, %s\n", link->name, link->variant);
    return _cmocka_run_group_tests(link->name, tests, count, NULL, NULL);
}

int run_on_rdma_link(bool sealed, const struct CMUnitTest *tests, size_t count)
{
    return run_on(sealed ? &sealed_rdma : &plain_rdma, tests, count);
}

int run_on_links(size_t most, const struct CMUnitTest *tests, size_t count)
{
    const char *asked = getenv("LINK");
    if (asked && (!strcmp(asked, "rdma") || !strcmp(asked, "rdma-auth")))
        return run_on_rdma_link(!strcmp(asked, "rdma"), tests, count);
    int failed = 0;
    for (size_t i = 0; i < COUNT_OF(links) && i < most; i++)
        failed += run_on(&links[i], tests, count);
    return failed;
}

const char *link_name(void)
{
    return current_link->name;
}

/* ---- Checks ---- */

void check_status(rh_status actual, rh_status expected, const char *message, const char *file, int line)
{
    if (actual == expected)
        return;
    print_log();
    print_error("got \"%s\", not \"%s\"\n%s\n", rh_status_text(actual), rh_status_text(expected), message);
    _fail(file, line);
}

rh_result check_end(rh_context *rh, rh_request *request, rh_status expected, const char *file, int line)
{
    rh_result result;
    rh_status status = rh_wait(rh, request, PATIENCE, &result);
    check_status(status, expected, result.message, file, line);
    check_status(result.status, expected, result.message, file, line);
    return result;
}

void check_text(const char *text, const char *part, const char *file, int line)
{
    if (strstr(text, part))
        return;
    print_error("\"%s\" is not in:\n%s\n", part, text);
    _fail(file, line);
}

void give_up(const char *what, const char *file, int line)
{
    print_log();
    fprintf(stderr, "%s:%d: failed on link %s: %s\n", file, line, link_name(), what);
    _exit(1);
}

/* ---- Props ---- */

int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void *zeros(size_t length)
{
    struct allocation *allocation = malloc(sizeof *allocation);
    must(allocation);
    *allocation = (struct allocation){allocations, calloc(length ? length : 1, 1)};
    must(allocation->memory);
    allocations = allocation;
    return allocation->memory;
}

/* One prime-sized stretch, repeated: quick under the sanitizers, and out of step with any fragment. */
uint8_t *pattern(size_t length, unsigned seed)
{
    enum { PERIOD = 4099 };
    uint8_t *bytes = zeros(length);
    for (size_t i = 0; i < length && i < PERIOD; i++)
        bytes[i] = (uint8_t)(1 + rand_r(&seed) % 255);
    for (size_t done = PERIOD; done < length; done *= 2)
        memcpy(bytes + done, bytes, done < length - done ? done : length - done);
    return bytes;
}

bool is_zero(const void *memory, size_t length)
{
    const uint8_t *bytes = memory;
    return length == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, length - 1) == 0);
}

rh_key offer(rh_context *rh, void *memory, size_t length, unsigned rights)
{
    rh_region *region;
    must(rh_region_create(rh, memory, length, rights, &region) == RH_OK);
    return rh_region_key(region);
}

rh_counters counters_of(rh_context *rh, rh_peer peer)
{
    rh_counters counters;
    must(rh_peer_counters(rh, peer, &counters) == RH_OK);
    for (int other = 0; other < RANKS_MAX && rh_rank(rh) >= 0 && rh_rank(rh) < RANKS_MAX; other++) {
        if (peer != other && peer != RH_ALL_PEERS)
            continue;
        counters.messages_sent -= own_messages[rh_rank(rh)][other];
        counters.messages_received -= own_messages[other][rh_rank(rh)];
    }
    return counters;
}

void exchange(int from, int to)
{
    rh_request *received;
    ok(rh_recv(rank[to], from, EXCHANGE_TAG, RH_EXACT_TAG, NULL, 0, &received));
    ok(rh_send(rank[from], to, EXCHANGE_TAG, NULL, 0, NULL));
    completes(rank[to], received);
}

void touch(rh_context *rh)
{
    rh_peer_status(rh, 0, NULL);
}

struct runner {
    pthread_t thread;
    void (*body)(int number);
    int number;
};

static void *run(void *argument)
{
    const struct runner *runner = argument;
    runner->body(runner->number);
    return NULL;
}

void run_threads(int count, void (*body)(int number))
{
    struct runner runners[THREADS_MAX];
    for (int i = 0; i < count; i++) {
        runners[i] = (struct runner){.body = body, .number = i};
        must(pthread_create(&runners[i].thread, NULL, run, &runners[i]) == 0);
    }
    for (int i = 0; i < count; i++)
        pthread_join(runners[i].thread, NULL);
}
