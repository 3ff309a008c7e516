#include "native.h"

PyMethodDef tr_py_weights_methods[] = {{0}};
