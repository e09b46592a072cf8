#include "errors.h"

static PyObject *error_for;

PyObject *import_from(const char *module, const char *name)
{
    PyObject *imported = PyImport_ImportModule(module);
    PyObject *attribute = imported ? PyObject_GetAttrString(imported, name) : NULL;
    Py_XDECREF(imported);
    return attribute;
}

PyObject *text_from(const char *text)
{
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace");
}

bool errors_init(void)
{
    error_for = import_from("railhead.errors", "_error_for");
    return error_for;
}

PyObject *raise_outcome(const struct outcome *outcome)
{
    bool has_message = outcome->message && *outcome->message;
    PyObject *error = PyObject_CallFunction(
        error_for, "iNLKK", (int)outcome->status,
        text_from(has_message ? outcome->message : rh_status_text(outcome->status)), (long long)outcome->peer,
        (unsigned long long)outcome->length, (unsigned long long)outcome->tag);
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    return NULL;
}

PyObject *raise_status(rh_status status, const char *message)
{
    return raise_outcome(
        &(struct outcome){.status = status, .peer = RH_ANY_PEER, .message = (char *)message});
}
