/* The endpoints are in this process, on loopback, and are reached through libfabric alone. Each has a queue
 * for each direction, and they share one domain and one address vector, so an endpoint's address is its
 * number.
 *
 * A test opens them, and the fixture closes what is left and requires that nothing stays busy. */
#pragma once

#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <stdbool.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { PATIENCE = 60000, A_WHILE = 20, NODES_MAX = 3, TAG = 7, LARGE = (1 << 20) + 123 };
#define VERSION FI_VERSION(1, 17)

struct node {
    struct fid_ep *ep;
    struct fid_cq *tx;
    struct fid_cq *rx;
    char name[FI_NAME_MAX];
};

extern struct node node[NODES_MAX];
extern struct fi_info *info;
extern struct fid_fabric *fabric;
extern struct fid_domain *domain;
extern struct fid_av *av;

/* The caller passes them to fi_freeinfo(). */
struct fi_info *hints_for(uint64_t caps);

void open_domain(uint64_t caps);
void open_domain_with(struct fi_info *hints); /* It frees them. */

/* The flags are FI_SELECTIVE_COMPLETION or 0. The endpoint is enabled, and not yet in the AV. */
void open_node(int number, uint64_t bind_flags);
void close_node(int number);
fi_addr_t insert(int number);

/* Does all three steps, with every capability. */
void open_nodes(int count);

#define provider_test(function) cmocka_unit_test_teardown(function, close_all)
#define run_tests_on_provider(tests) cmocka_run_group_tests(tests, find_provider, NULL)
int find_provider(void **state);
int close_all(void **state);

#define gives(expected, call) assert_int_equal(call, expected)
#define ok(call) gives(0, call)

struct completion {
    struct fi_cq_err_entry entry;
    fi_addr_t source;
};

/* These wait for the queue's next entry. */
#define completes(cq, context) check_next(cq, context, 0, __FILE__, __LINE__)
#define fails_with(error, cq, context) check_next(cq, context, error, __FILE__, __LINE__)
struct completion check_next(struct fid_cq *cq, const void *context, int error, const char *file, int line);
#define stays_empty(cq) gives(-FI_EAGAIN, fi_cq_sread(cq, &(struct fi_cq_tagged_entry){0}, 1, NULL, A_WHILE))

/* Afterwards, all that `from` sent earlier has come. */
void exchange(int from, int to);

/* Returns memory that lasts for the test. It holds zeros for the seed 0, and otherwise bytes that depend
 * on the seed. */
char *pattern(size_t length, unsigned seed);
