#pragma once
#include <cstdint>
typedef long ssize_t;
typedef long off_t;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
