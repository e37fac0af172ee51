// A call with no Context behind it: for a layout's converter, and for a pure kernel that runs by itself.
#pragma once

#include <cstddef>
#include <vector>

#include "tenon/abi/kernel.h"

namespace tenon {

struct BareCall : tenon_call {
  BareCall();

  /// It lasts for this call alone.
  mutable std::vector<std::byte> context_state;
};

}  // namespace tenon
