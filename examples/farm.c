/* This task farm counts the primes below a million, even if workers die. Rank 0 gives each worker one task at
 * a time. If a worker is lost, the receive for its answer fails, and its task goes to another worker.
 *
 * Run it with: railhead run -n 5 --keep-going ./farm 2 3
 * The ranks named as arguments kill themselves in the middle of a task. You can also kill workers by hand. */
#include <err.h>
#include <railhead.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { TASKS = 100, NUMBERS_PER_TASK = 10000, PRIMES = 78498, TIMEOUT_MS = 60000 };
enum { TASK, ANSWER, STOP }; /* tags */

static void check(rh_status status)
{
    if (status != RH_OK)
        errx(1, "%s", rh_status_text(status));
}

/* ---- A worker ---- */

static int count_primes(int task)
{
    int count = 0;
    for (int number = task * NUMBERS_PER_TASK; number < (task + 1) * NUMBERS_PER_TASK; number++) {
        int divisor = 2;
        while (divisor * divisor <= number && number % divisor)
            divisor++;
        count += number > 1 && divisor * divisor > number;
    }
    return count;
}

static void work(rh_context *rh, bool doomed)
{
    for (;;) {
        int task;
        rh_request *request;
        rh_result result;
        check(rh_recv(rh, 0, 0, RH_ANY_TAG, &task, sizeof task, &request));
        if (rh_wait(rh, request, RH_FOREVER, &result) != RH_OK)
            errx(1, "%s", result.message);
        if (result.tag == STOP)
            return;
        int count = count_primes(task);
        if (doomed)
            raise(SIGKILL);
        check(rh_send(rh, 0, ANSWER, &count, sizeof count, NULL));
    }
}

/* ---- The master ---- */

struct worker {
    enum { IDLE, BUSY, LOST } state;
    int task;
    int answer;
};

struct farm {
    rh_context *rh;
    rh_queue *answers;
    struct worker *workers; /* by rank */
    int waiting[TASKS];
    int waiting_count;
};

static bool assign(struct farm *farm, int rank, int task)
{
    struct worker *worker = &farm->workers[rank];
    rh_layout answer = rh_buffer(&worker->answer, sizeof worker->answer);
    bool started = rh_send(farm->rh, rank, TASK, &task, sizeof task, NULL) == RH_OK &&
                   rh_recv_with(farm->rh, rank, ANSWER, RH_EXACT_TAG, &answer,
                                &(rh_op){.queue = farm->answers}, NULL) == RH_OK;
    worker->state = started ? BUSY : LOST;
    worker->task = task;
    return started;
}

/* Returns how many workers are busy. */
static int hand_out(struct farm *farm)
{
    int busy = 0;
    for (int rank = 1; rank < rh_size(farm->rh); rank++) {
        if (farm->workers[rank].state == IDLE && farm->waiting_count &&
            assign(farm, rank, farm->waiting[farm->waiting_count - 1]))
            farm->waiting_count--;
        busy += farm->workers[rank].state == BUSY;
    }
    return busy;
}

/* Returns how many primes the next answer brings. */
static int collect(struct farm *farm)
{
    rh_result result;
    size_t count;
    check(rh_queue_read(farm->rh, farm->answers, &result, 1, TIMEOUT_MS, &count));
    struct worker *worker = &farm->workers[result.peer];
    worker->state = result.status == RH_OK ? IDLE : LOST;
    if (result.status == RH_OK)
        return worker->answer;
    printf("task %d goes to another worker: %s\n", worker->task, result.message);
    farm->waiting[farm->waiting_count++] = worker->task;
    return 0;
}

static void lead(rh_context *rh)
{
    struct farm farm = {.rh = rh, .workers = calloc((size_t)rh_size(rh), sizeof *farm.workers)};
    check(farm.workers ? rh_queue_create(rh, &farm.answers) : RH_NO_MEMORY);
    for (; farm.waiting_count < TASKS; farm.waiting_count++)
        farm.waiting[farm.waiting_count] = farm.waiting_count;

    int primes = 0;
    while (hand_out(&farm))
        primes += collect(&farm);
    if (farm.waiting_count)
        errx(1, "no worker is left for %d tasks", farm.waiting_count);
    if (primes != PRIMES)
        errx(1, "counted %d primes, but there are %d", primes, PRIMES);
    printf("all %d tasks are done: %d primes\n", TASKS, primes);

    for (int rank = 1; rank < rh_size(rh); rank++)
        rh_send(rh, rank, STOP, NULL, 0, NULL); /* This fails at once for a lost worker. */
    free(farm.workers);
}

int main(int argc, char **argv)
{
    rh_context *rh;
    rh_error why;
    if (rh_init(NULL, &rh, &why) != RH_OK)
        errx(1, "%s", why.message);
    bool doomed = false;
    for (int i = 1; i < argc; i++)
        doomed |= strtol(argv[i], NULL, 10) == rh_rank(rh);

    if (rh_rank(rh) == 0)
        lead(rh);
    else
        work(rh, doomed);

    /* It fails if a lost worker may have missed a message, which no longer matters. */
    if (rh_finalize(rh, TIMEOUT_MS, &why) != RH_OK && why.status != RH_PEER_LOST)
        errx(1, "%s", why.message);
    printf("finished\n");
    return 0;
}
