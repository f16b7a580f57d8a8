// The folder `lacking` is searched last. It has what the runtime's headers need of the `crt` and `cccl` packages,
// which PyTorch's wheels leave out. NVRTC defines by itself what device code needs of this header.
