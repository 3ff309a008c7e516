#include <tailrace/tensors.h>
