/* A job of two ranks on the model of libibverbs. Rank 0 has device 0 and rank 1 has device 1, as if each were
 * on a host of its own. */
#pragma once

#include "job.h"
#include "model/model.h"

#define ONE_PORT ((struct model_setup){.devices = 2, .ports = 1})
#define TWO_PORTS ((struct model_setup){.devices = 2, .ports = 2})

/* Opens and joins the ranks on the model as it is, with one more setting unless that is NULL. A TCP rail is
 * then up. */
void connect_hosts(const char *setting);

/* Also resets the model first, and waits until every port has a rail and RDMA carries the messages. */
void start_hosts(struct model_setup setup);
void await_rdma(size_t rails);

/* Also checks that every device was closed. */
#define hosts_test(function) cmocka_unit_test_teardown(function, end_hosts)
int end_hosts(void **state);

#define run_sealed(tests) run_on_rdma_link(true, tests, COUNT_OF(tests))
#define run_with_auth(tests) run_on_rdma_link(false, tests, COUNT_OF(tests))

/* Sends one message from rank 0 to rank 1, and checks it. */
void transfer(const void *data, void *buffer, size_t length);

/* Sends messages of every kind, puts, gets and atomics, and checks that each takes effect once and in order.
 * `midway`, unless NULL, is called while many are on their way. */
void run_traffic(void (*midway)(void));

/* How many warnings that contain the text have been logged. */
size_t warnings_with(const char *text);

uint64_t rails_failed(void);
