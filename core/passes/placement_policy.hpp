// Which backends and kernels may be offered a node, by the config.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/passes/graph_views.hpp"

namespace tenon {

struct Candidate {
  const Backend* backend = nullptr;
  const Kernel* kernel = nullptr;
};

class PlacementPolicy {
 public:
  /// Throws if the config places something on a backend that it does not list, or names no operator.
  PlacementPolicy(const Config& config, const Plugins& plugins, const Host& host);

  /// The same for the backends on host memory alone, with no placement rules.
  PlacementPolicy on_host() const;
  /// The same for one device, if it is not null, and then the host's backends, with the operator rules that name those.
  PlacementPolicy on_device(const Backend* device) const;
  PlacementPolicy replacing(const Backend& listed, const Backend& replacement) const;

  const std::vector<const Backend*>& backends() const { return backends_; }
  const Host& host() const { return *host_; }

  /// The one backend that the config allows the node, or null for any.
  const Backend* pinned(const Node& node) const;
  /// The node patterns that match no node of the graph or its subgraphs.
  std::vector<std::string> unmatched_patterns(const Graph& graph) const;

  /// The kernels for a node, in the order in which they are asked. `only` may narrow them to one backend.
  std::vector<Candidate> candidates(const Node& node, const Backend* only) const;
  /// Why a kernel does not take a node, or nothing if it does.
  std::optional<std::string> refusal(const Kernel& kernel, const Node& node, const TypeSource& types) const;

 private:
  using Rules = std::vector<std::pair<std::string, const Backend*>>;

  const Host* host_;
  std::vector<const Backend*> backends_;
  Rules by_op_;
  Rules by_node_;  ///< Longest pattern first.
};

/// Whether a backend computes the node, and not the core.
bool needs_kernel(const Node& node);

}  // namespace tenon
