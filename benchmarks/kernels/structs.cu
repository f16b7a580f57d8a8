// Kernels that take structs, and are so small that the front end has little to do but read nvcc's own headers.
#include <stdint.h>

struct Particle {
  float3 position, velocity;
  uint32_t kind : 4, age : 28;
};

enum class Boundary : uint8_t { open, periodic };

struct World {
  Particle* particles;
  int64_t count;
  float gravity[3];
  Boundary boundary;
  unsigned long long* escaped;
};

__global__ void step(World world, const Particle* attractor, float time) {
  Particle& particle = world.particles[blockIdx.x * blockDim.x + threadIdx.x];
  particle.position.x += (particle.velocity.x + attractor->position.x * world.gravity[0]) * time;
  if (world.boundary == Boundary::open && particle.position.x > 1) atomicAdd(world.escaped, 1ull);
}

struct __attribute__((packed)) Header {
  unsigned char flags : 3;
  unsigned length : 31;
};

__global__ void unpack(Header header, unsigned* length) { *length = header.length; }
