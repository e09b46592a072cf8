/* The fixture of the conformance suite: a job of several contexts in this process, set up from code alone and
 * reached through the public API alone. Every test runs once on each link.
 *
 * A test starts its job, and the fixture ends it and frees the test's memory. The checks are for the test's
 * own thread; other threads use must(). */
#pragma once

#include <railhead.h>
#include <stdbool.h>
#include <sys/types.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

enum {
    PATIENCE = 60000, /* ms, for what must happen */
    A_WHILE = 20,     /* ms, for what must not */
    RANKS_MAX = 4,
    TAG = 7,
};

/* A length for each way that a payload travels, with the default settings. */
enum { COPIED = 1000, EAGER = 100000, LARGE = (2 << 20) + 12345 };

extern rh_context *rank[RANKS_MAX];

/* The settings, such as "data.spin=0", are the same for every rank. */
#define start_job(size, ...) start_job_with(size, (const char *[]){__VA_ARGS__ __VA_OPT__(, ) NULL})
void start_job_with(int size, const char *const *settings);

/* Listens as one rank, without joining. */
rh_context *open_rank(int number, int size, const char *const *settings);

/* Has the ranks that are open join. It makes no rail. */
void join_job(int size);

/* A job of two, whose rank 1 is a child process that can be stopped and killed. It offers a region of zeros,
 * whose key this returns, and otherwise makes no call. A rail to it is up. VERBS_MODEL in the
 * environment says that the RDMA devices exist only in this process, and such a job then uses TCP. */
rh_key start_job_with_child(size_t region_length);
void stop_child(void);
void signal_child(int number);

/* Finalizes one rank ahead of the others. */
rh_status leave(int number, int timeout_ms, rh_error *why);

#define job_test(function) cmocka_unit_test_teardown(function, end_job)
#define run_on_every_link(tests) run_on_links(SIZE_MAX, tests, COUNT_OF(tests))
#define run_on_first_link(tests) run_on_links(1, tests, COUNT_OF(tests))
int end_job(void **state);
/* ONLY in the environment picks tests by a pattern. LINK=rdma or LINK=rdma-auth runs them on that link alone,
 * and start_job() then returns once RDMA carries the messages between all ranks. */
int run_on_links(size_t most, const struct CMUnitTest *tests, size_t count);
int run_on_rdma_link(bool sealed, const struct CMUnitTest *tests, size_t count);
const char *link_name(void);

/* Whether a rank has logged this since the last call. */
bool was_logged(const char *text);

/* Gives this test's log lines to `sink` as well. Call it before the job starts. */
void log_also_to(rh_log_fn *sink);

/* ---- Checks ---- */

#define gives(status, call) check_status(call, status, "", __FILE__, __LINE__)
#define ok(call) gives(RH_OK, call)
void check_status(rh_status actual, rh_status expected, const char *message, const char *file, int line);

/* These wait for a request, and return its result. */
#define ends_with(status, rh, request) check_end(rh, request, status, __FILE__, __LINE__)
#define completes(rh, request) ends_with(RH_OK, rh, request)
rh_result check_end(rh_context *rh, rh_request *request, rh_status expected, const char *file, int line);

#define stays_pending(rh, request) gives(RH_TIMEOUT, rh_wait(rh, request, A_WHILE, NULL))

#define assert_says(text, part) check_text(text, part, __FILE__, __LINE__)
void check_text(const char *text, const char *part, const char *file, int line);

/* Polls until the condition holds. */
#define poll_until(rh, condition)                                                                            \
    for (int64_t deadline_ = now_ms() + PATIENCE; !(condition); rh_poll(rh, 1))                              \
    assert_true(now_ms() < deadline_)

/* For any thread: ends the process unless the condition holds. */
#define must(condition) ((condition) ? (void)0 : give_up(#condition, __FILE__, __LINE__))
_Noreturn void give_up(const char *what, const char *file, int line);

/* ---- Props ---- */

int64_t now_ms(void);

/* Memory that lasts until the job has ended: zeros, or bytes that depend on their place and the seed. */
void *zeros(size_t length);
uint8_t *pattern(size_t length, unsigned seed);
bool is_zero(const void *memory, size_t length);

rh_key offer(rh_context *rh, void *memory, size_t length, unsigned rights);

/* The counts of messages leave out those of start_job(). */
rh_counters counters_of(rh_context *rh, rh_peer peer);

/* A message from one rank to another, under a tag of its own; all sent earlier have then come too. */
void exchange(int from, int to);

/* The last of a rank's working rails of one link to another rank, with the bytes of them all. */
rh_rail_info rails_of(int from, int to, const char *link, size_t *count);
size_t rdma_rails(int from, int to);
void await_rdma_rails(int from, int to, size_t count);

/* Sends messages until one has gone by RDMA, and returns how many. */
uint64_t await_rdma_traffic(int from, int to);

/* Orders this thread's use of a region with the library's, in a way that ThreadSanitizer can see. */
void touch(rh_context *rh);

/* Runs `count` threads to their end, and passes each its number. */
void run_threads(int count, void (*body)(int number));
