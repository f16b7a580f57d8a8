# Builds the demonstration library. `scons dist` also packs it as a wheel.
from cubinet_build import default_jobs

SetOption("num_jobs", default_jobs())
env = Environment(tools=["cubinet"])
bundle = env.KernelBundle("build/demo.cubinet", Glob("manifests/*.yaml"))
env.KernelWheel("dist", bundle, name="demo-kernels", version="1.0")
Default(bundle)
