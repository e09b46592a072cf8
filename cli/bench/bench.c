/* `railhead bench` runs one test, between ranks 0 and 1 or among all, at one size or at several. */
#include "cli/bench/collectives.h"
#include "cli/bench/pair.h"
#include "cli/ui/command.h"
#include "cli/ui/json_output.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { KIB = 1024, MIB = 1024 * KIB };
#define LARGEST_SIZE ((uint64_t)1 << 36)

struct test {
    const char *name;
    const char *unit;
    enum { LATENCY, RATE, BANDWIDTH, COLLECTIVE } figure;
    int decimals;
    size_t usual_size;
    rounds_fn *rounds;
    enum measured_collective collective;
};

static const struct test tests[] = {
    {"latency", "us", LATENCY, 3, 8, .rounds = rounds_of_ping_pong},
    {"rate", "M msg/s", RATE, 3, 8, .rounds = rounds_of_sends},
    {"bandwidth", "MB/s", BANDWIDTH, 1, MIB, .rounds = rounds_of_sends},
    {"put", "MB/s", BANDWIDTH, 1, MIB, .rounds = rounds_of_puts},
    {"get", "MB/s", BANDWIDTH, 1, MIB, .rounds = rounds_of_gets},
    {"allreduce", "us", COLLECTIVE, 3, 8, .collective = MEASURE_ALLREDUCE},
    {"broadcast", "us", COLLECTIVE, 3, 8, .collective = MEASURE_BROADCAST},
    {"allgather", "us", COLLECTIVE, 3, 8, .collective = MEASURE_ALLGATHER},
    {"reduce_scatter", "us", COLLECTIVE, 3, 8, .collective = MEASURE_REDUCE_SCATTER},
    {"alltoall", "us", COLLECTIVE, 3, 8, .collective = MEASURE_ALLTOALL},
    {"barrier", "us", COLLECTIVE, 3, 0, .collective = MEASURE_BARRIER},
};

static const size_t table_sizes[] = {8, 64, 256, 1024, 4096, 16384, 65536, 262144, MIB};

static const struct test *find_test(struct operands operands)
{
    static const char choices[] = "latency, rate, bandwidth, put, get, allreduce, broadcast, allgather, "
                                  "reduce_scatter, alltoall or barrier";
    if (operands.count == 0)
        command_misused("name a test: %s", choices);
    for (size_t i = 0; i < COUNT_OF(tests); i++)
        if (strcmp(operands.words[0], tests[i].name) == 0)
            return &tests[i];
    command_misused("there is no test \"%s\"; choose %s", operands.words[0], choices);
}

static double measure(struct pair *pair, const struct test *test, size_t size)
{
    if (test->figure == COLLECTIVE)
        return collectives_measure(pair->rh, test->collective, size) * 1e6;
    pair_resize(pair, size);
    double microseconds = pair_measure(pair, test->rounds) * 1e6;
    if (test->figure == LATENCY)
        return microseconds / 2;
    return (double)(METHOD_WINDOW * (test->figure == BANDWIDTH ? size : 1)) / microseconds;
}

static void print_json(struct pair *pair, const struct test *test, size_t size)
{
    char value[32];
    snprintf(value, sizeof value, "%.6g", measure(pair, test, size));
    if (pair->leads)
        json_print_line(json_pack("{ss sI sf ss}", "test", test->name, "size", (json_int_t)size, "value",
                                  strtod(value, NULL), "unit", test->unit));
}

static void print_table(struct pair *pair, const struct test *test, const size_t *sizes, size_t count)
{
    char heading[32];
    snprintf(heading, sizeof heading, "%s (%s)", test->name, test->unit);
    if (pair->leads)
        printf("%12s %20s\n", "size (bytes)", heading);
    for (size_t i = 0; i < count; i++) {
        fflush(stdout);
        double value = measure(pair, test, sizes[i]);
        if (pair->leads)
            printf("%12zu %20.*f\n", sizes[i], test->decimals, value);
    }
}

static int bench_main(int argc, char **argv)
{
    const char *size_text = NULL;
    bool json = false;
    const struct flag flags[] = {
        {"size", 's', "BYTES", "of each message, transfer, vector or block, such as 8 or 1MiB",
         .text = &size_text},
        {"json", 0, NULL, "print one line of JSON", .on = &json},
        {0},
    };
    const struct test *test = find_test(command_parse(flags, 1, argc, argv));
    size_t size = size_text ? command_bytes("--size", size_text, LARGEST_SIZE) : test->usual_size;
    if (test->figure == COLLECTIVE && size % sizeof(float))
        command_misused("--size: %s is no whole number of floats, which have 4 bytes", size_text);

    struct pair pair;
    if (pair_join(&pair) || test->figure == COLLECTIVE) {
        if (test->figure == COLLECTIVE && rh_size(pair.rh) > 2)
            method_unpin();
        if (pair.leads && !json)
            progress_start(&pair.progress);
        if (json)
            print_json(&pair, test, size);
        else if (size_text || !test->usual_size)
            print_table(&pair, test, &size, 1);
        else
            print_table(&pair, test, table_sizes, COUNT_OF(table_sizes));
        fflush(stdout);
    }
    pair_leave(&pair);
    return EXIT_SUCCESS;
}

const struct command bench_command = {
    .name = "bench",
    .summary = "measure messages, puts, gets or collectives, as a rank of a job",
    .synopsis = "TEST [OPTION...]",
    .help = "Measures between ranks 0 and 1:  railhead run -n 2 railhead bench latency\n\n"
            "  latency    half of a ping-pong round trip, in microseconds\n"
            "  rate       windows of 64 messages, in millions of messages a second\n"
            "  bandwidth  the same windows, in MB/s\n"
            "  put, get   windows of 64 transfers, in MB/s\n\n"
            "The tests allreduce, broadcast, allgather, reduce_scatter, alltoall and barrier run among\n"
            "all ranks, on floats. They give the microseconds for one call on the slowest rank.\n\n"
            "Without --size it prints a table over sizes; --json then takes 1 MiB for bandwidth, put\n"
            "and get, and 8 bytes for the others.\n",
    .main = bench_main,
};
