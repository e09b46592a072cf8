/* Starts a collective on two Python objects, after checking that they are as long as the call needs. */
#include "request.h"

/* As in railhead/team.py. */
enum collective {
    BARRIER,
    BROADCAST,
    REDUCE,
    ALLREDUCE,
    GATHER,
    ALLGATHER,
    SCATTER,
    REDUCE_SCATTER,
    ALLTOALL
};

enum { INPUT, OUTPUT, SIDES };

struct side {
    PyObject *object;
    PyObject *listed; /* its counts, in items, or None */
    bool used;        /* by this member */
    bool has_blocks;
    void *start;
    size_t count;   /* in the library's elements; of a block, if it has even ones */
    size_t *counts; /* from malloc */
};

struct call {
    struct request *request;
    rh_team *team;
    enum collective kind;
    rh_reduction reduction;
    int root;
    int rank;
    int size;
    const struct buffer *typed;
    struct side sides[SIDES];
};

static bool refuse(const char *cause)
{
    return raise_status(RH_INVALID, cause);
}

static bool is_uneven(const struct call *call)
{
    return call->sides[INPUT].listed != Py_None || call->sides[OUTPUT].listed != Py_None;
}

static void assign_roles(struct call *call)
{
    enum collective kind = call->kind;
    bool is_root = call->rank == call->root;
    call->sides[INPUT].used = kind != BARRIER && (is_root || (kind != BROADCAST && kind != SCATTER));
    call->sides[OUTPUT].used =
        kind == BROADCAST ? !is_root : kind != BARRIER && (is_root || (kind != REDUCE && kind != GATHER));
    call->sides[INPUT].has_blocks = kind >= SCATTER;
    call->sides[OUTPUT].has_blocks = kind == GATHER || kind == ALLGATHER || kind == ALLTOALL;
}

static bool take_counts(const struct call *call, struct side *side, size_t per_item)
{
    Py_ssize_t listed = PySequence_Size(side->listed);
    if (listed != call->size)
        return listed >= 0 && refuse("`counts` needs an entry for each member");
    if (!(side->counts = calloc((size_t)call->size, sizeof *side->counts)))
        return PyErr_NoMemory();
    size_t left = side->count / per_item;
    for (int rank = 0; rank < call->size; rank++) {
        uint64_t count;
        PyObject *item = PySequence_GetItem(side->listed, rank);
        bool taken = item && to_uint64(item, &count);
        Py_XDECREF(item);
        if (!taken)
            return false;
        if (count > left)
            return refuse("the counts add up to more items than the buffer has");
        left -= count;
        side->counts[rank] = count * per_item;
    }
    return !left || refuse("the counts add up to fewer items than the buffer has");
}

static bool measure(struct call *call, struct side *side, const struct buffer *buffer)
{
    size_t element = rh_type_size(buffer->type);
    if (call->typed && (call->typed->type != buffer->type || call->typed->number != buffer->number))
        return refuse("the input and the output have different types");
    call->typed = buffer;
    side->start = buffer_start(buffer);
    side->count = buffer->length / element;
    if (!side->has_blocks)
        return true;
    if (is_uneven(call))
        return take_counts(call, side, Py_MAX(buffer->item_size / element, 1));
    side->count /= (size_t)call->size;
    return buffer->length % (Py_MAX(buffer->item_size, 1) * (size_t)call->size) == 0 ||
           refuse("the buffer does not divide into an equal block for each member; give `counts`");
}

static bool take_sides(struct call *call)
{
    struct buffer *buffers = call->request->buffers;
    struct side *sides = call->sides;
    bool in_place = sides[INPUT].used && sides[OUTPUT].used && sides[INPUT].object == sides[OUTPUT].object;
    for (int i = OUTPUT; i >= INPUT; i--) {
        if (!sides[i].used)
            continue;
        if (sides[i].object == Py_None)
            return refuse(i == INPUT ? "this member needs data"
                                     : "this member needs a buffer for the result");
        bool is_new = i == OUTPUT || !in_place;
        if (is_new &&
            !(buffer_take(&buffers[i], sides[i].object, BUFFER_TYPED | (i == OUTPUT ? BUFFER_WRITE : 0)) &&
              buffer_stage(&buffers[i])))
            return false;
        if (!measure(call, &sides[i], &buffers[is_new ? i : OUTPUT]))
            return false;
    }
    if (!sides[INPUT].used || !sides[OUTPUT].used)
        return true;
    size_t own[SIDES];
    for (int i = INPUT; i < SIDES; i++)
        own[i] = sides[i].counts ? sides[i].counts[call->rank] : sides[i].count;
    return own[INPUT] == own[OUTPUT] ||
           refuse("the lengths of the input and the output do not fit each other");
}

/* Truth values add as they do in NumPy and PyTorch, and complex numbers add part by part. */
static bool choose_reduction(struct call *call)
{
    if (call->kind != REDUCE && call->kind != ALLREDUCE && call->kind != REDUCE_SCATTER)
        return true;
    rh_reduction wanted = call->reduction;
    switch (call->typed->number) {
    case NUMBER_NONE:
        return refuse(
            "a reduction needs numbers in this machine's byte order, of a type that Railhead knows");
    case NUMBER_COMPLEX:
        return wanted == RH_SUM || wanted == RH_AVERAGE ||
               refuse("complex numbers have only a sum and an average");
    case NUMBER_BOOL:
        call->reduction = wanted == RH_SUM ? RH_MAX : wanted;
        return wanted != RH_AVERAGE || refuse("truth values have no average");
    default:
        return true;
    }
}

static rh_status start_uneven(const struct call *call, rh_context *rh, const rh_op *op, rh_request **handle)
{
    const struct side *in = &call->sides[INPUT];
    const struct side *out = &call->sides[OUTPUT];
    rh_type type = call->typed->type;
    switch (call->kind) {
    case GATHER:
        return rh_gatherv(rh, call->team, in->start, in->count, out->start, out->counts, NULL, type,
                          call->root, op, handle);
    case ALLGATHER:
        return rh_allgatherv(rh, call->team, in->start, out->start, out->counts, NULL, type, op, handle);
    case SCATTER:
        return rh_scatterv(rh, call->team, in->start, in->counts, NULL, out->start, out->count, type,
                           call->root, op, handle);
    case REDUCE_SCATTER:
        return rh_reduce_scatterv(rh, call->team, in->start, in->counts, NULL, out->start, type,
                                  call->reduction, op, handle);
    default:
        return rh_alltoallv(rh, call->team, in->start, in->counts, NULL, out->start, out->counts, NULL, type,
                            op, handle);
    }
}

static rh_status start(const struct call *call, rh_context *rh, const rh_op *op, rh_request **handle)
{
    if (call->kind == BARRIER)
        return rh_barrier(rh, call->team, op, handle);
    if (call->kind >= GATHER && is_uneven(call))
        return start_uneven(call, rh, op, handle);
    const struct side *used = &call->sides[call->sides[INPUT].used ? INPUT : OUTPUT];
    const void *in = call->sides[INPUT].start;
    void *out = call->sides[OUTPUT].start;
    rh_type type = call->typed->type;
    switch (call->kind) {
    case BROADCAST:
        return rh_broadcast(rh, call->team, used->start, used->count, type, call->root, op, handle);
    case REDUCE:
        return rh_reduce(rh, call->team, in, out, used->count, type, call->reduction, call->root, op, handle);
    case ALLREDUCE:
        return rh_allreduce(rh, call->team, in, out, used->count, type, call->reduction, op, handle);
    case GATHER:
        return rh_gather(rh, call->team, in, out, used->count, type, call->root, op, handle);
    case ALLGATHER:
        return rh_allgather(rh, call->team, in, out, used->count, type, op, handle);
    case SCATTER:
        return rh_scatter(rh, call->team, in, out, used->count, type, call->root, op, handle);
    case REDUCE_SCATTER:
        return rh_reduce_scatter(rh, call->team, in, out, used->count, type, call->reduction, op, handle);
    default:
        return rh_alltoall(rh, call->team, in, out, used->count, type, op, handle);
    }
}

static PyObject *object_of(struct request *request)
{
    return Py_NewRef(request->object);
}

static bool prepare(struct call *call, struct context *context)
{
    call->rank = rh_team_rank(context->rh, call->team);
    call->size = rh_team_size(context->rh, call->team);
    if (call->size < 1)
        return refuse("the team is closed");
    assign_roles(call);
    return take_sides(call) && choose_reduction(call) && context_check(context);
}

/* The request's value is the output. */
PyObject *collective_start(struct context *self, PyObject *arguments)
{
    static const struct kind kind = {.value = object_of};
    struct call call = {.request = request_new(self, &kind, RH_ANY_PEER)};
    struct side *sides = call.sides;
    sides[INPUT].listed = sides[OUTPUT].listed = Py_None;
    int uniform;
    bool ready = call.request &&
                 PyArg_ParseTuple(arguments, "O&iOOiip|OO", to_handle, &call.team, &call.kind,
                                  &sides[INPUT].object, &sides[OUTPUT].object, &call.reduction, &call.root,
                                  &uniform, &sides[INPUT].listed, &sides[OUTPUT].listed) &&
                 context_check(self) && prepare(&call, self);
    rh_status status = RH_INVALID;
    if (ready) {
        call.request->object = Py_NewRef(sides[OUTPUT].object);
        status = start(&call, self->rh, &(rh_op){.flags = uniform ? RH_UNIFORM : 0}, &call.request->handle);
    }
    free(sides[INPUT].counts);
    free(sides[OUTPUT].counts);
    return ready ? request_adopt(call.request, status) : request_discard(call.request);
}
