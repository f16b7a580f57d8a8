// The C headers that Python.h brings in. They decide what code means: without them, sqrt(0.5f) is a double.
#pragma once

#include <math.h>
#include <stdlib.h>
