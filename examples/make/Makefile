# The depfile names the sources and headers, so this rule need not.
build/kernels.cubinet: kernels.yaml
	cubinet build kernels.yaml -o $@ --depfile build/kernels.d

-include build/kernels.d
