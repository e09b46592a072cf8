/* Peers by host and port, and their memory by virtual address. */
#include "fixture.h"

#include <netinet/in.h>
#include <rdma/fi_atomic.h>
#include <stdio.h>
#include <string.h>

static void peer_is_reached_by_node_and_service(void **state)
{
    (void)state;
    struct fi_info *hints = hints_for(FI_MSG | FI_SOURCE);
    hints->addr_format = FI_SOCKADDR_IN;
    open_domain_with(hints);
    open_node(0, 0);
    open_node(1, 0);
    struct sockaddr_in address;
    memcpy(&address, node[1].name, sizeof address);
    char service[8];
    snprintf(service, sizeof service, "%u", ntohs(address.sin_port));

    /* The second endpoint takes the port that the first one had. */
    close_node(1);
    hints = info;
    ok(fi_getinfo(VERSION, "127.0.0.1", service, FI_SOURCE, hints, &info));
    fi_freeinfo(hints);
    open_node(1, 0);
    assert_memory_equal(node[1].name, &address, sizeof address);

    gives(0, insert(0));
    fi_addr_t target;
    gives(0, fi_av_insertsvc(av, "127.0.0.1", "no such service", &target, 0, NULL));
    gives(1, fi_av_insertsvc(av, "127.0.0.1", service, &target, 0, NULL));
    char buffer[3];
    ok(fi_recv(node[1].ep, buffer, sizeof buffer, NULL, FI_ADDR_UNSPEC, buffer));
    ssize_t error = -FI_EAGAIN;
    while (error == -FI_EAGAIN)
        error = fi_inject(node[0].ep, "hi", sizeof buffer, target);
    ok(error);
    gives(0, completes(node[1].rx, buffer).source);
    assert_string_equal(buffer, "hi");
}

static struct fid_mr *open_by_address(void *memory, size_t length)
{
    struct fi_info *hints = hints_for(0);
    hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_LOCAL;
    open_domain_with(hints);
    gives(FI_MR_VIRT_ADDR, info->domain_attr->mr_mode);
    for (int number = 0; number < 2; number++) {
        open_node(number, 0);
        insert(number);
    }
    struct fid_mr *mr;
    ok(fi_mr_reg(domain, memory, length, FI_REMOTE_READ | FI_REMOTE_WRITE, 0, 5, 0, &mr, NULL));
    return mr;
}

static void write_with_data_reports_its_length(void **state)
{
    (void)state;
    char *memory = pattern(LARGE, 0);
    struct fid_mr *mr = open_by_address(memory, LARGE);
    uint8_t raw[sizeof(uint64_t)];
    uint64_t base;
    uint64_t key;
    ok(fi_mr_raw_attr(mr, &base, raw, &(size_t){sizeof raw}, 0));
    ok(fi_mr_map_raw(domain, base, raw, sizeof raw, &key, 0));
    char *data = pattern(LARGE, 1);
    ok(fi_writedata(node[0].ep, data, LARGE - 1, NULL, TAG, 1, base + 1, key, data));
    struct fi_cq_err_entry entry = completes(node[1].rx, NULL).entry;
    assert_true(entry.len == LARGE - 1 && entry.data == TAG && entry.flags & FI_REMOTE_WRITE);
    assert_memory_equal(memory + 1, data, LARGE - 1);
    completes(node[0].tx, data);
    ok(fi_write(node[0].ep, data, 1, NULL, 1, 0, key, data));
    fails_with(FI_EACCES, node[0].tx, data);
    ok(fi_close(&mr->fid));
}

static void atomics_take_arrays_in_pieces(void **state)
{
    (void)state;
    float memory[] = {1, 2, 3};
    struct fid_mr *mr = open_by_address(memory, sizeof memory);
    float operands[] = {0.5F, 0.25F, 4};
    float old[4] = {0};
    ok(fi_fetch_atomicv(node[0].ep, (struct fi_ioc[]){{operands + 2, 1}, {operands, 2}}, NULL, 2,
                        (struct fi_ioc[]){{old + 2, 2}, {old, 1}}, NULL, 2, 1, (uintptr_t)memory, 5, FI_FLOAT,
                        FI_PROD, old));
    completes(node[0].tx, old);
    assert_memory_equal(old, ((float[]){3, 0, 1, 2}), sizeof old);
    ok(fi_fetch_atomic(node[0].ep, NULL, 3, NULL, old, NULL, 1, (uintptr_t)memory, 5, FI_FLOAT,
                       FI_ATOMIC_READ, old));
    completes(node[0].tx, old);
    assert_memory_equal(old, ((float[]){4, 1, 0.75F}), sizeof memory);
    size_t most;
    ok(fi_atomicvalid(node[0].ep, FI_FLOAT, FI_SUM, &most));
    gives(-FI_EMSGSIZE,
          fi_atomic(node[0].ep, pattern(LARGE, 0), most + 1, NULL, 1, 0, 5, FI_FLOAT, FI_SUM, NULL));
    ok(fi_close(&mr->fid));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        provider_test(peer_is_reached_by_node_and_service),
        provider_test(write_with_data_reports_its_length),
        provider_test(atomics_take_arrays_in_pieces),
    };
    return run_tests_on_provider(tests);
}
