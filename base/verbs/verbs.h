/* libibverbs, loaded when it is first needed, so that a program starts on a host that lacks it. What is not
 * here, such as ibv_post_send(), is inline in its header and goes through the device's context. */
#pragma once

#include <infiniband/verbs.h>
#include <railhead.h>
#include <stdbool.h>

/* clang-format off */
#define VERBS_FUNCTIONS(X) \
    X(ibv_get_device_list) X(ibv_free_device_list) X(ibv_get_device_name) \
    X(ibv_open_device) X(ibv_close_device) X(ibv_query_device) \
    X(ibv_query_port) X(ibv_port_state_str) X(_ibv_query_gid_ex) \
    X(ibv_alloc_pd) X(ibv_dealloc_pd) X(ibv_reg_mr) \
    X(ibv_dereg_mr) X(ibv_create_comp_channel) X(ibv_destroy_comp_channel) \
    X(ibv_create_cq) X(ibv_destroy_cq) X(ibv_get_cq_event) \
    X(ibv_ack_cq_events) X(ibv_create_qp) X(ibv_modify_qp) \
    X(ibv_destroy_qp) X(ibv_create_ah) X(ibv_destroy_ah) \
    X(ibv_get_async_event) X(ibv_ack_async_event) X(ibv_wc_status_str)
/* clang-format on */

/* Macros of the same names, which would call the library directly. */
#undef ibv_query_port
#undef ibv_reg_mr

struct verbs {
#define MEMBER(name) __typeof__(name) *(name);
    VERBS_FUNCTIONS(MEMBER)
#undef MEMBER
    int (*ibv_is_fork_initialized)(void); /* NULL before rdma-core 35 */
};

/* RH_NOT_FOUND if the host lacks it. Once loaded it stays, as its drivers expect. */
rh_status verbs_load(struct verbs *verbs, rh_error *why);

/* Whether registered memory stays the parent's when the process forks. */
bool verbs_survive_fork(const struct verbs *verbs);

/* It fails for a port that is not active, and says what to check. */
rh_status verbs_query_active_port(const struct verbs *verbs, struct ibv_context *context, uint8_t number,
                                  struct ibv_port_attr *port, rh_error *why);
