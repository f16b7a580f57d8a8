// The operators of namespace at. compiler/extension/wrappers.py writes functions.h and methods.h for each unit.
#include <cubinet/tensor.h>

// tensor.h ends by including this file, so the guard comes after it.
#ifndef CUBINET_OPERATORS_ALL_H
#define CUBINET_OPERATORS_ALL_H

#include <cubinet/operators/arithmetic.h>
#include <cubinet/operators/call.h>
#include <cubinet/operators/functions.h>
#include <cubinet/operators/indexing.h>

#endif
