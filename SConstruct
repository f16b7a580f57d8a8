# Builds the demonstration library. `scons dist` also packs it as a wheel.
from cubinet_build import default_jobs, generate

SetOption("num_jobs", default_jobs())
env = Environment(tools=[generate])
bundle = env.KernelBundle("build/demo.cubinet", Glob("manifests/*.yaml"))
env.KernelWheel("dist", bundle, name="demo-kernels", version="1.0")
Default(bundle)
