// When operators are registered.
#pragma once

namespace cubinet {

// Runs the blocks of TORCH_LIBRARY and its kin that have not run yet.
void register_operators();

}  // namespace cubinet
