#include <cfenv>
