#include "module.h"

#include <string.h>

library_functions library;

static PyObject *bind(PyObject *module, PyObject *arguments) {
    (void)module;
    unsigned long long jit_call, device_open;
    if (!PyArg_ParseTuple(arguments, "KK", &jit_call, &device_open)) return NULL;
    uintptr_t addresses[] = {(uintptr_t)jit_call, (uintptr_t)device_open};
    memcpy((void *)&library.jit_call, &addresses[0], sizeof addresses[0]);
    memcpy((void *)&library.device_open, &addresses[1], sizeof addresses[1]);
    Py_RETURN_NONE;
}

static PyObject *open_capsule(PyObject *module, PyObject *capsule) {
    (void)module;
    const char *name = PyCapsule_GetName(capsule);
    void *pointer = PyErr_Occurred() ? NULL : PyCapsule_GetPointer(capsule, name);
    return pointer ? Py_BuildValue("yK", name, (unsigned long long)(uintptr_t)pointer) : NULL;
}

static PyMethodDef functions[] = {{"bind", bind, METH_VARARGS, NULL},
                                  {"open_capsule", open_capsule, METH_O, NULL},
                                  {"know_tensors", know_tensors, METH_VARARGS, NULL},
                                  {"xla_handler", xla_handler, METH_O, NULL},
                                  {"add_xla_call", add_xla_call, METH_VARARGS, NULL},
                                  {0}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "haul._call", .m_size = -1, .m_methods = functions};

PyMODINIT_FUNC PyInit__call(void) {
    PyObject *module = PyModule_Create(&definition);
    PyObject *type = module ? create_caller_type() : NULL;
    if (!type || PyModule_AddObjectRef(module, "Caller", type) < 0) Py_CLEAR(module);
    Py_XDECREF(type);
    return module;
}
