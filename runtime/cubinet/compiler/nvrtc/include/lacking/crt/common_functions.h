// NVRTC declares by itself what device code can use of this header.
