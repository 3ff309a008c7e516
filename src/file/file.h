/* What other folders use of files. Nothing here starts CUDA. */
#ifndef TR_FILE_FILE_H
#define TR_FILE_FILE_H

#include "file/adjacent.h"
#include "file/check.h"
#include "file/create.h"
#include "file/handle.h"
#include "file/host_io.h"
#include "file/open.h"

#endif
