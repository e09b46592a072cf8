#include "order.h"

static bool overlap(struct pattern one, struct pattern other)
{
    return (one.peer == other.peer || one.peer == RH_ANY_PEER || other.peer == RH_ANY_PEER) &&
           !((one.tag ^ other.tag) & one.mask & other.mask);
}

static struct pattern envelope_of(const struct request *holder)
{
    return (struct pattern){holder->outcome.peer, holder->outcome.tag, RH_EXACT_TAG};
}

bool order_has_rival(const struct request *request, struct pattern pattern)
{
    for (const struct request *first = request->context->queued; first; first = first->next)
        if (first->kind->order == ORDER_OF_RECEIVES && first->serial < request->serial &&
            overlap(pattern_of(first), pattern))
            return true;
    return false;
}

static struct request *kept_at(const struct context *context, Py_ssize_t place)
{
    return (struct request *)PyList_GetItem(context->kept, place);
}

bool order_keep(struct request *request)
{
    Py_ssize_t place = PyList_Size(request->context->kept);
    while (place > 0 && kept_at(request->context, place - 1)->serial > request->serial)
        place--;
    request->is_kept = PyList_Insert(request->context->kept, place, (PyObject *)request) == 0;
    return request->is_kept;
}

void order_forget(struct request *request)
{
    if (!request->is_kept)
        return;
    request->is_kept = false;
    Py_ssize_t place = PySequence_Index(request->context->kept, (PyObject *)request);
    if (place >= 0)
        PySequence_DelItem(request->context->kept, place);
    else
        PyErr_Clear(); /* the context has been closed */
}

/* A receive that is posted already would not see the message, so the oldest such starts again. */
void order_give_back(struct request *request)
{
    if (!request->is_kept)
        return;
    request->is_returned = true;
    struct request *oldest = NULL;
    for (struct request *other = request->context->started; other; other = other->next)
        if (other->kind->order == ORDER_OF_RECEIVES && !other->is_kept && !other->in_call &&
            !other->cancelled && overlap(pattern_of(other), envelope_of(request)))
            oldest = other;
    if (oldest && request->state == REQUEST_ENDED)
        request_restart(oldest);
}

/* The list has one reference, and the context another until the request has ended. */
static bool is_returned(const struct request *holder)
{
    return holder->is_returned || Py_REFCNT((PyObject *)holder) == 1 + (holder->state == REQUEST_STARTED);
}

struct request *order_find_returned(const struct request *request, rh_result *result)
{
    for (Py_ssize_t place = 0; place < PyList_Size(request->context->kept); place++) {
        struct request *holder = kept_at(request->context, place);
        if (!is_returned(holder) || !overlap(pattern_of(request), envelope_of(holder)))
            continue;
        result->peer = holder->outcome.peer;
        result->tag = holder->outcome.tag;
        result->length = holder->outcome.length;
        return holder;
    }
    return NULL;
}

rh_status order_take_returned(struct request *request, rh_result *result, PyObject **message)
{
    struct request *holder = order_find_returned(request, result);
    if (!holder)
        return RH_NOT_FOUND;
    if (order_has_rival(request, envelope_of(holder)))
        return RH_BUSY;
    Py_INCREF((PyObject *)holder);
    holder->is_returned = true;
    if (holder->state == REQUEST_STARTED && !holder->in_call)
        request_step(holder, 0, &(rh_result){0});
    rh_status status = holder->state == REQUEST_ENDED && holder->is_kept ? holder->outcome.status : RH_BUSY;
    if (status != RH_BUSY) {
        *message = status == RH_OK ? Py_NewRef(holder->object) : NULL;
        request->serial = holder->serial;
        holder->outcome.status = RH_CANCELLED;
        order_forget(holder);
    }
    Py_DECREF((PyObject *)holder);
    return status;
}
