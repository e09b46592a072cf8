#include "cli/bench/collectives.h"

#include "cli/bench/method.h"
#include "cli/ui/command.h"

#include <stdlib.h>

struct measurement {
    rh_context *rh;
    rh_team *team;
    enum measured_collective kind;
    size_t count;
    float *input;
    float *output;
};

static void finish(rh_context *rh, rh_status started, rh_request *const *request)
{
    rh_result result;
    command_require(started, "");
    command_require(rh_wait(rh, *request, RH_FOREVER, &result), result.message);
}

static rh_status start(const struct measurement *m, rh_request **request)
{
    switch (m->kind) {
    case MEASURE_ALLREDUCE:
        return rh_allreduce(m->rh, m->team, m->input, m->output, m->count, RH_FLOAT32, RH_SUM, NULL, request);
    case MEASURE_BROADCAST:
        return rh_broadcast(m->rh, m->team, m->output, m->count, RH_FLOAT32, 0, NULL, request);
    case MEASURE_ALLGATHER:
        return rh_allgather(m->rh, m->team, m->input, m->output, m->count, RH_FLOAT32, NULL, request);
    case MEASURE_REDUCE_SCATTER:
        return rh_reduce_scatter(m->rh, m->team, m->input, m->output, m->count, RH_FLOAT32, RH_SUM, NULL,
                                 request);
    case MEASURE_ALLTOALL:
        return rh_alltoall(m->rh, m->team, m->input, m->output, m->count, RH_FLOAT32, NULL, request);
    default:
        return rh_barrier(m->rh, m->team, NULL, request);
    }
}

static void run(void *argument, long rounds)
{
    const struct measurement *measurement = argument;
    for (rh_request *request; rounds > 0; rounds--)
        finish(measurement->rh, start(measurement, &request), &request);
}

static double largest(void *argument, double own)
{
    const struct measurement *m = argument;
    rh_request *request;
    finish(m->rh, rh_allreduce(m->rh, m->team, &own, &own, 1, RH_FLOAT64, RH_MAX, NULL, &request), &request);
    return own;
}

static float *ones(size_t count)
{
    float *values = command_allocate(count + 1, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = 1;
    return values;
}

double collectives_measure(rh_context *rh, enum measured_collective kind, size_t size)
{
    struct measurement measurement = {.rh = rh, .kind = kind, .count = size / sizeof(float)};
    bool has_blocks = kind >= MEASURE_ALLGATHER && kind <= MEASURE_ALLTOALL;
    size_t count = measurement.count * (has_blocks ? (size_t)rh_size(rh) : 1);
    command_require(rh_team_of_job(rh, &measurement.team), "");
    measurement.input = ones(count);
    measurement.output = ones(count);
    double seconds = method_measure_together(run, largest, &measurement);
    free(measurement.input);
    free(measurement.output);
    return seconds;
}
