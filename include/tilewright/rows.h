#ifndef TILEWRIGHT_ROWS_H
#define TILEWRIGHT_ROWS_H

#include <tilewright/call.h>

#endif
