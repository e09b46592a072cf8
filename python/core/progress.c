/* How requests move from new to ended. An end has two halves. Recording it runs no Python code, so lists and
 * handles stay as they are. Concluding it drops references, and so may run any. */
#include "request.h"

enum { SWEEP_MARGIN = 64, SWEEP_BYTES = 4 << 20 };

static void link_in(struct request **at, struct request *request)
{
    request->next = *at;
    request->link = at;
    if (request->next)
        request->next->link = &request->next;
    *at = request;
}

static void link_out(struct request *request)
{
    *request->link = request->next;
    if (request->next)
        request->next->link = request->link;
    request->link = NULL;
}

static void clear(rh_result *result, rh_peer peer)
{
    result->peer = peer;
    result->tag = 0;
    result->length = 0;
    result->message[0] = '\0';
}

/* ---- Ending ---- */

static void record(struct request *request, rh_status status, const rh_result *result)
{
    request->state = REQUEST_ENDED;
    request->handle = NULL;
    request->outcome = (struct outcome){status, result->peer < 0 ? request->peer : result->peer, result->tag,
                                        result->length, status == RH_OK ? NULL : strdup(result->message)};
    for (int i = 0; i < 2 && status == RH_OK; i++)
        if (request->buffers[i].staged && request->buffers[i].writable)
            buffer_write(&request->buffers[i], request->buffers[i].staged, request->buffers[i].length);
}

static void call_back(struct request *request)
{
    PyObject *raised[3];
    PyErr_Fetch(&raised[0], &raised[1], &raised[2]);
    for (Py_ssize_t i = 0; i < PyList_Size(request->callbacks); i++) {
        PyObject *returned = PyObject_CallNoArgs(PyList_GetItem(request->callbacks, i));
        if (!returned)
            PyErr_WriteUnraisable(NULL);
        Py_XDECREF(returned);
    }
    Py_CLEAR(request->callbacks);
    PyErr_Restore(raised[0], raised[1], raised[2]);
}

/* A message that may yet be given back stays in its buffer until the program has seen the outcome. */
static void conclude(struct request *request)
{
    if (!request->kind->give_back || request->outcome.status != RH_OK)
        buffer_release(&request->buffers[0]);
    buffer_release(&request->buffers[1]);
    if (request->callbacks)
        call_back(request);
}

static void end_with(struct request *request, rh_status status, const char *message)
{
    rh_result result;
    clear(&result, request->peer);
    snprintf(result.message, sizeof result.message, "%s", message);
    record(request, status, &result);
    conclude(request);
}

/* The caller gets the list's reference. */
static void record_completion(struct request *request, rh_status status, const rh_result *result)
{
    link_out(request);
    request->context->started_count--;
    record(request, status, result);
}

/* ---- Starting ---- */

static bool is_later(rh_status status)
{
    return status == RH_BUSY || status == RH_TIMEOUT;
}

void request_take_start(struct request *request, rh_status status, rh_result *result)
{
    struct context *context = request->context;
    if (status == RH_OK && request->handle) {
        request->state = REQUEST_STARTED;
        link_in(&context->started, (struct request *)Py_NewRef((PyObject *)request));
        context->started_count++;
        context->unswept_bytes += request->buffers[0].length + request->buffers[1].length;
        return;
    }
    if (status != RH_OK && !result->message[0])
        context_explain(context, status, request->peer, result->message);
    record(request, status, result);
    conclude(request);
}

static bool must_follow(const struct request *request, const struct request *first)
{
    if (request->kind->order != first->kind->order || request->peer != first->peer)
        return false;
    return request->kind->order == ORDER_BY_PEER ||
           (request->kind == first->kind && request->tag == first->tag && request->mask == first->mask);
}

static void enqueue(struct request *request, struct request *first)
{
    Py_INCREF((PyObject *)request);
    request->state = REQUEST_QUEUED;
    if (first) {
        first->last_behind->behind = request;
        first->last_behind = request;
        return;
    }
    struct request **end = &request->context->queued;
    while (*end)
        end = &(*end)->next;
    link_in(end, request);
    request->last_behind = request;
}

/* The next in its order takes its place. The caller gets the list's reference. */
static void dequeue(struct request *first)
{
    struct request *second = first->behind;
    if (second) {
        link_in(&first->next, second);
        second->last_behind = first->last_behind;
    }
    link_out(first);
    first->behind = NULL;
}

/* Memory that the program has dropped is released after a bounded number of further operations. */
void requests_sweep_if_due(struct context *context)
{
    if (context->started_count > context->sweep_at_count + SWEEP_MARGIN ||
        (context->started_count && context->unswept_bytes > SWEEP_BYTES))
        requests_sweep(context);
}

void request_begin(struct request *request)
{
    struct context *context = request->context;
    for (struct request *first = context->queued; first && request->kind->order; first = first->next) {
        if (must_follow(request, first)) {
            enqueue(request, first);
            return;
        }
    }
    rh_result result;
    clear(&result, request->peer);
    rh_status status = request->kind->start(request, 0, &result);
    request->is_blocked = status == RH_BUSY;
    if (is_later(status))
        enqueue(request, NULL);
    else
        request_take_start(request, status, &result);
}

/* For the first of its order. True if it has left the queue. One that was cancelled while it stood behind
 * others has ended already. */
static bool try_queued(struct request *first, int timeout_ms, rh_result *result)
{
    rh_status status = RH_CANCELLED;
    clear(result, first->peer);
    bool is_unwanted = first->cancelled || (first->kind->is_idle && Py_REFCNT((PyObject *)first) == 1);
    if (first->state == REQUEST_QUEUED && !is_unwanted) {
        first->in_call = true;
        status = first->kind->start(first, timeout_ms, result);
        first->in_call = false;
    }
    first->is_blocked = status == RH_BUSY;
    if (is_later(status))
        return false;
    dequeue(first);
    if (first->state == REQUEST_QUEUED)
        request_take_start(first, status, result);
    Py_DECREF((PyObject *)first);
    return true;
}

/* After any request has left the list, Python code may have changed the rest. */
void requests_start_queued(struct context *context)
{
    rh_result result;
    for (struct request *first = context->queued; first && context->rh;)
        first = !first->in_call && try_queued(first, 0, &result) ? context->queued : first->next;
}

bool requests_wait_for_room(const struct context *context, rh_peer peer)
{
    for (const struct request *first = context->queued; first; first = first->next)
        if (first->kind->order == ORDER_BY_PEER && (peer == RH_ALL_PEERS || peer == first->peer))
            return true;
    return false;
}

/* ---- Waiting ---- */

static bool others_need_trying(const struct request *request)
{
    for (const struct request *first = request->context->queued; first; first = first->next)
        if (first != request && !first->in_call)
            return true;
    return false;
}

static void wait_in_library(struct request *request, int timeout_ms, rh_result *result)
{
    request->in_call = true;
    struct unlocked call = context_enter(request->context, timeout_ms);
    rh_status status = rh_wait(call.rh, request->handle, timeout_ms, result);
    context_leave(request->context, call);
    request->in_call = false;
    if (status == RH_TIMEOUT)
        return;
    record_completion(request, status, result);
    conclude(request);
    Py_DECREF((PyObject *)request);
}

static void attend_alone(struct request *request, int timeout_ms, rh_result *result)
{
    if (request->in_call || !request->context->rh)
        return;
    if (request->state == REQUEST_STARTED)
        wait_in_library(request, timeout_ms, result);
    else if (request->state == REQUEST_QUEUED && request->link &&
             try_queued(request, request->kind->blocks ? timeout_ms : 0, result))
        requests_start_queued(request->context);
}

/* A thread sleeps on its own request if it can, so that the library knows what it waits for. Otherwise it
 * wakes for every event. A wait of a millisecond, which is how the last of a timeout is spent, gets a
 * diagnosis. */
void request_step(struct request *request, int timeout_ms, rh_result *result)
{
    struct context *context = request->context;
    result->message[0] = '\0';
    if (request->in_call) {
        context_yield();
        return;
    }
    bool can_block =
        request->state == REQUEST_STARTED || (request->link && request->kind->blocks && !request->is_blocked);
    if (can_block && !others_need_trying(request)) {
        attend_alone(request, timeout_ms, result);
        return;
    }
    enum request_state before = request->state;
    requests_start_queued(context);
    attend_alone(request, timeout_ms == 1, result);
    if (request->state != before || !timeout_ms)
        return;
    struct unlocked call = context_enter(context, timeout_ms);
    rh_poll(call.rh, timeout_ms);
    context_leave(context, call);
}

/* A queued request that another thread is trying is cancelled before the next attempt. */
void request_cancel(struct request *request)
{
    request->cancelled = true;
    if (request->state == REQUEST_STARTED)
        rh_cancel(request->context->rh, request->handle);
    if (request->state != REQUEST_QUEUED || request->in_call)
        return;
    end_with(request, RH_CANCELLED, "");
    requests_start_queued(request->context);
}

void request_restart(struct request *request)
{
    rh_result result;
    rh_cancel(request->context->rh, request->handle);
    rh_status status = rh_test(request->context->rh, request->handle, &result);
    if (status == RH_TIMEOUT)
        return;
    if (status == RH_CANCELLED) {
        link_out(request);
        request->context->started_count--;
        request->handle = NULL;
        request->state = REQUEST_NEW;
        request_begin(request);
    } else {
        record_completion(request, status, &result);
        conclude(request);
    }
    Py_DECREF((PyObject *)request);
}

/* Returns how many have completed, which it moves to the front. */
static size_t reap(rh_context *rh, struct request **requests, rh_request **handles, size_t count)
{
    size_t reaped = 0;
    rh_result result;
    for (size_t from = 0; from < count; from++) {
        size_t index = SIZE_MAX;
        rh_status status = rh_wait_any(rh, handles + from, count - from, 0, &index, &result);
        if (index == SIZE_MAX)
            break;
        from += index;
        record_completion(requests[from], status, &result);
        requests[reaped++] = requests[from];
    }
    return reaped;
}

/* The oldest come first. Each call checks all of its handles, so it gets them a few at a time. */
void requests_sweep(struct context *context)
{
    size_t capacity = context->started_count;
    struct request **requests = context->rh && capacity ? malloc(capacity * sizeof(struct request *)) : NULL;
    if (!requests)
        return;
    size_t first = capacity;
    for (struct request *request = context->started; request; request = request->next)
        if (!request->in_call)
            requests[--first] = request;
    size_t reaped = 0;
    for (; first < capacity; first += SWEEP_MARGIN) {
        rh_request *handles[SWEEP_MARGIN];
        size_t count = Py_MIN(capacity - first, (size_t)SWEEP_MARGIN);
        memmove(requests + reaped, requests + first, count * sizeof(struct request *));
        for (size_t i = 0; i < count; i++)
            handles[i] = requests[reaped + i]->handle;
        reaped += reap(context->rh, requests + reaped, handles, count);
    }
    context->sweep_at_count = 2 * context->started_count;
    context->unswept_bytes = 0;
    for (size_t i = 0; i < reaped; i++) {
        conclude(requests[i]);
        Py_DECREF((PyObject *)requests[i]);
    }
    free(requests);
}

void requests_end_all(struct context *context)
{
    for (struct request *request; (request = context->started ? context->started : context->queued);) {
        if (request->state == REQUEST_STARTED)
            link_out(request);
        else
            dequeue(request);
        if (request->state != REQUEST_ENDED)
            end_with(request, RH_CANCELLED, "the context was closed first");
        Py_DECREF((PyObject *)request);
    }
    context->started_count = 0;
}
