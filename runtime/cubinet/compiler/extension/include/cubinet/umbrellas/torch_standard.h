// The further standard headers that torch/all.h brings in. No other header needs this one.
#pragma once

#include <sys/types.h>
#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <fstream>
#include <queue>
#include <random>
#include <stack>
#include <thread>
