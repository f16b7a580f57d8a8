#include <bias.h>
#define BODY <body.inc>
namespace ns {
template <class T, int N> __global__ void scale(T* x, T a) {
#include BODY
}
}
