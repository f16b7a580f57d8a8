// NVRTC has no system headers. This folder serves those that device code includes most from libcu++, which NVRTC is
// made for.
#pragma once
namespace cuda { namespace std {} }
namespace std { using namespace ::cuda::std; }
