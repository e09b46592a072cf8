/* Statuses as exceptions. The classes are in railhead/errors.py. Like every function of the extension, these
 * need the GIL. */
#pragma once

#include <Python.h>
#include <railhead.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* How an operation ended. It is an rh_result without the room for a diagnosis. */
struct outcome {
    rh_status status;
    rh_peer peer;
    uint64_t tag;
    size_t length;
    char *message; /* from malloc, or NULL */
};

bool errors_init(void);

/* These return NULL. */
PyObject *raise_outcome(const struct outcome *outcome);
PyObject *raise_status(rh_status status, const char *message);

/* Gives a module's attribute, or NULL with an exception. */
PyObject *import_from(const char *module, const char *name);

/* A name or a diagnosis may hold bytes from anywhere. */
PyObject *text_from(const char *text);
