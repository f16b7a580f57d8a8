#include <cinttypes>
