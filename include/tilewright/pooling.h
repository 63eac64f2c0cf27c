#ifndef TILEWRIGHT_POOLING_H
#define TILEWRIGHT_POOLING_H

#include <tilewright/call.h>

#endif
