#include <Python.h>

long sum_of_squares(long count);

static PyObject *sum(PyObject *module, PyObject *count) {
  long number = PyLong_AsLong(count);
  return PyErr_Occurred() ? NULL : PyLong_FromLong(sum_of_squares(number));
}

static PyMethodDef methods[] = {{"sum", sum, METH_O}, {NULL}};
static PyModuleDef squares = {PyModuleDef_HEAD_INIT, "squares", NULL, -1, methods};

PyMODINIT_FUNC PyInit_squares(void) { return PyModule_Create(&squares); }
