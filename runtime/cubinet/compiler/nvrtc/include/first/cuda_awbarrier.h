#pragma once
#include "cubinet_barrier_helpers.h"
#include_next <cuda_awbarrier.h>
