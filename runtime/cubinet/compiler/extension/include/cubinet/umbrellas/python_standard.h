// The standard headers that Python.h and pybind11 bring in.
#pragma once

#include <inttypes.h>
#include <math.h>  // without it, an unqualified sqrt(0.5f) is a double
#include <stdarg.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/time.h>

#include <forward_list>
#include <valarray>
