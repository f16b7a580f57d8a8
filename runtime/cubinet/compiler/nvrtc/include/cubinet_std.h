// NVRTC has no system headers, so this folder stands in for them. The C headers are written out. The C++ ones come
// from libcu++, and the commonest are also written out, for where it is not installed, rejects the dialect,
// or would be mixed with another version that the project has.
#pragma once
#if __has_include(<cuda/std/version>) && __cplusplus >= 201703L && !defined(cubinet_OTHER_CCCL)
#define cubinet_LIBCUDACXX 1
namespace cuda { namespace std {} }
namespace std { using namespace ::cuda::std; }
#else
#define cubinet_LIBCUDACXX 0
#endif
