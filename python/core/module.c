/* railhead._core, the extension under the Python package. It uses only Python's stable ABI and railhead.h. */
#include "request.h"

PyMODINIT_FUNC PyInit__core(void); /* NOLINT(readability-identifier-naming): Python's name */

PyMODINIT_FUNC PyInit__core(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "railhead._core", .m_size = -1};
    PyObject *module = PyModule_Create(&definition);
    if (module && errors_init() && context_init_type(module) && request_init_type(module) &&
        messages_init(module) && regions_init(module) &&
        PyModule_AddStringConstant(module, "version", rh_version()) == 0 &&
        PyModule_AddIntMacro(module, RH_NO_JOB) == 0)
        return module;
    Py_XDECREF(module);
    return NULL;
}
