// pybind11, with PyTorch's conversions.
#pragma once

#include <cubinet/python/c_api.h>
#include <cubinet/python/classes.h>
#include <cubinet/python/collections.h>
#include <cubinet/python/containers.h>
#include <cubinet/python/enums.h>
#include <cubinet/python/functional.h>
#include <cubinet/python/module.h>
#include <cubinet/python/torch_casters.h>
