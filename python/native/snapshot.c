#include "native.h"

PyMethodDef tr_py_snapshot_methods[] = {{0}};
