#ifndef TILEWRIGHT_ELEMENTWISE_H
#define TILEWRIGHT_ELEMENTWISE_H

#include <tilewright/call.h>

#endif
