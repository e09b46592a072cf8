/* Making teams, and asking about them. Python holds a team as the number of its handle. */
#include "request.h"

/* Returns the handle and the members' peers, or None for no team. */
static PyObject *describe(struct context *context, rh_team *team)
{
    if (!team)
        Py_RETURN_NONE;
    int size = context_check(context) ? rh_team_size(context->rh, team) : -1;
    PyObject *peers = size < 0 ? NULL : PyTuple_New(size);
    for (int rank = 0; peers && rank < size; rank++) {
        PyObject *peer = PyLong_FromLongLong(rh_team_peer(context->rh, team, rank));
        if (!peer || PyTuple_SetItem(peers, rank, peer) < 0)
            Py_CLEAR(peers);
    }
    return peers ? Py_BuildValue("NN", PyLong_FromVoidPtr(team), peers) : NULL;
}

static PyObject *team_of(struct request *request)
{
    return Py_BuildValue("NK", describe(request->context, request->team),
                         (unsigned long long)request->outcome.tag);
}

static const struct kind maker_kind = {.value = team_of};

static PyObject *of_job(struct context *self, PyObject *unused)
{
    (void)unused;
    if (!context_check(self))
        return NULL;
    rh_team *team;
    rh_status status = rh_team_of_job(self->rh, &team);
    return status == RH_OK ? describe(self, team) : context_result(self, status, RH_ANY_PEER);
}

/* The peers come as an array of 64-bit integers. */
static PyObject *create(struct context *self, PyObject *arguments)
{
    const char *name;
    Py_buffer peers;
    if (!PyArg_ParseTuple(arguments, "sy*", &name, &peers))
        return NULL;
    rh_team *team;
    int count = (int)Py_MIN((size_t)peers.len / sizeof(rh_peer), INT_MAX);
    rh_status status = rh_team_create(self->rh, name, peers.buf, count, &team);
    PyBuffer_Release(&peers);
    if (!context_check(self))
        return NULL;
    return status == RH_OK ? describe(self, team) : context_result(self, status, RH_ANY_PEER);
}

static PyObject *split(struct context *self, PyObject *arguments)
{
    rh_team *team;
    int color;
    int key;
    struct request *request = PyArg_ParseTuple(arguments, "O&ii", to_handle, &team, &color, &key)
                                  ? request_new(self, &maker_kind, RH_ANY_PEER)
                                  : NULL;
    if (!request)
        return NULL;
    return request_adopt(request,
                         rh_team_split(self->rh, team, color, key, &request->team, NULL, &request->handle));
}

static PyObject *derive(struct context *context, PyObject *handle, typeof(rh_team_shrink) *start)
{
    rh_team *team;
    struct request *request =
        to_handle(handle, &team) ? request_new(context, &maker_kind, RH_ANY_PEER) : NULL;
    return request ? request_adopt(request, start(context->rh, team, &request->team, NULL, &request->handle))
                   : NULL;
}

static PyObject *shrink(struct context *self, PyObject *handle)
{
    return derive(self, handle, rh_team_shrink);
}

static PyObject *admit(struct context *self, PyObject *handle)
{
    return derive(self, handle, rh_team_admit);
}

static PyObject *join(struct context *self, PyObject *arguments)
{
    long long member;
    const char *name;
    struct request *request =
        PyArg_ParseTuple(arguments, "Ls", &member, &name) ? request_new(self, &maker_kind, member) : NULL;
    return request ? request_adopt(request, rh_team_join(self->rh, member, name, &request->team, NULL,
                                                         &request->handle))
                   : NULL;
}

static rh_status start_destroy(struct request *request, int timeout_ms, rh_result *result)
{
    (void)timeout_ms;
    (void)result;
    return rh_team_destroy(request->context->rh, request->team);
}

/* It is queued until the team's operations have ended. */
static PyObject *destroy(struct context *self, PyObject *handle)
{
    static const struct kind kind = {.start = start_destroy};
    struct request *request = request_new(self, &kind, RH_ANY_PEER);
    return request && to_handle(handle, &request->team) ? request_submit(request) : request_discard(request);
}

static PyObject *exists(struct context *self, PyObject *handle)
{
    rh_team *team;
    return to_handle(handle, &team) ? PyBool_FromLong(rh_team_size(self->rh, team) > 0) : NULL;
}

static PyObject *check(struct context *self, PyObject *handle)
{
    rh_team *team;
    rh_error why;
    if (!to_handle(handle, &team) || !context_check(self))
        return NULL;
    rh_status status = rh_team_status(self->rh, team, &why);
    return status == RH_OK ? Py_NewRef(Py_None) : raise_status(status, why.message);
}

/* Lists the absent members if it has a timeout, and else the lost ones. */
static PyObject *list_members(struct context *self, PyObject *arguments)
{
    rh_team *team;
    int timeout_ms = -1;
    if (!PyArg_ParseTuple(arguments, "O&|i", to_handle, &team, &timeout_ms) || !context_check(self))
        return NULL;
    size_t capacity = (size_t)Py_MAX(rh_team_size(self->rh, team), 1);
    size_t count = 0;
    int *ranks = malloc(capacity * sizeof *ranks);
    if (!ranks)
        return PyErr_NoMemory();
    struct unlocked call = context_enter(self, timeout_ms);
    rh_status status = timeout_ms < 0 ? rh_team_lost(call.rh, team, ranks, capacity, &count)
                                      : rh_team_absent(call.rh, team, timeout_ms, ranks, capacity, &count);
    context_leave(self, call);
    PyObject *list =
        status == RH_OK ? list_of_ranks(ranks, count) : context_result(self, status, RH_ANY_PEER);
    free(ranks);
    return list;
}

static PyObject *expel(struct context *self, PyObject *arguments)
{
    rh_team *team;
    int rank;
    if (!PyArg_ParseTuple(arguments, "O&i", to_handle, &team, &rank) || !context_check(self))
        return NULL;
    return context_result(self, rh_team_expel(self->rh, team, rank), RH_ANY_PEER);
}

PyMethodDef team_methods[] = {METHOD("_team_of_job", of_job, METH_NOARGS, NULL),
                              METHOD("_create_team", create, METH_VARARGS, NULL),
                              METHOD("_split", split, METH_VARARGS, NULL),
                              METHOD("_shrink", shrink, METH_O, NULL),
                              METHOD("_admit", admit, METH_O, NULL),
                              METHOD("_join_team", join, METH_VARARGS, NULL),
                              METHOD("_destroy_team", destroy, METH_O, NULL),
                              METHOD("_has_team", exists, METH_O, NULL),
                              METHOD("_check_team", check, METH_O, NULL),
                              METHOD("_list_members", list_members, METH_VARARGS, NULL),
                              METHOD("_expel", expel, METH_VARARGS, NULL),
                              METHOD("_collective", collective_start, METH_VARARGS, NULL),
                              {0}};
