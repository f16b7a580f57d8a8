# The depfile names the sources and headers. If it is lost, its empty rule has the command run again.
build/kernels.cubinet: kernels.yaml build/kernels.d
	cubinet build kernels.yaml -o $@ --depfile build/kernels.d

build/kernels.d:
-include build/kernels.d
