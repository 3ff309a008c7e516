#include "native.h"

PyMethodDef tr_py_rows_methods[] = {{0}};
