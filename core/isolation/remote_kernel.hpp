// The kernel that has the worker run a node or a region. It is an ordinary host kernel to the rest of the core.
#pragma once

#include "core/isolation/worker.hpp"

namespace tenon {

/// What the kernels of one isolated backend get as their `backend` argument.
struct IsolatedBackend {
  Worker worker;
  /// Set once it has started.
  const Backend* backend = nullptr;

  /// Asks about a graph. Gives nothing if the backend is optional, and crashes on it or has just done so on another.
  std::optional<MessageReader> query(protocol::Kind kind, const Graph& graph);
};

/// For single nodes. With `whole`, it is for the fused nodes of that graph instead.
tenon_kernel remote_kernel(const Graph* whole = nullptr);

}  // namespace tenon
