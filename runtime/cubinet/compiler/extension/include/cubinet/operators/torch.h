// The operators of namespace torch. compiler/extension/wrappers.py writes factories.h for each unit.
#pragma once

#include <cubinet/operators/all.h>
#include <cubinet/operators/tags.h>

namespace torch {
using namespace at;
}

#include <cubinet/operators/factories.h>
