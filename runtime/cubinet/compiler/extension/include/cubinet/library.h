// Defining operators, and calling them by name.
#pragma once

#include <cubinet/dispatcher/dispatcher.h>
#include <cubinet/dispatcher/library.h>
