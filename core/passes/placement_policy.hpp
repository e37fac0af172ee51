// Which backends and kernels may be offered a node, by the config.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/passes/graph_views.hpp"

namespace tenon {

/// Where memory is: on the device of a backend, or on the host if null.
using Place = const Backend*;

inline Place place_of(const Backend& backend) { return backend.is_on_host() ? nullptr : &backend; }

struct Candidate {
  const Backend* backend = nullptr;
  const Kernel* kernel = nullptr;
};

/// The backends that the config allows a node. With nothing set, it allows all.
struct Pin {
  const Backend* only = nullptr;
  std::vector<const Backend*> excluded = {};
  /// The name of the fusion whose rule this is, if it is one's.
  std::string_view fusion = {};

  bool is_set() const { return only != nullptr || !excluded.empty(); }
  bool allows(const Backend& backend) const;
  /// Adds what a weaker rule says, as far as this leaves room for it.
  void narrow(const Pin& weaker);
};

class PlacementPolicy {
 public:
  /// Throws if the config places something on a backend that it does not list, or misspells an operator.
  PlacementPolicy(const Config& config, const Plugins& plugins, const Host& host);

  /// The same for the backends on host memory alone, with no placement rules.
  PlacementPolicy on_host() const;
  /// The same for one device, if it is not null, and then the host's backends, with the operator rules that name those.
  PlacementPolicy on_device(const Backend* device) const;
  PlacementPolicy replacing(const Backend& listed, const Backend& replacement) const;
  /// The same, as if that backend had not started.
  PlacementPolicy without(const Backend& backend) const;

  const std::vector<const Backend*>& backends() const { return backends_; }
  const Host& host() const { return *host_; }

  bool has_rules() const { return !by_op_.empty() || !by_fusion_.empty() || !by_node_.empty(); }
  /// A fused node has only the rule for its name, since its members were held to their own.
  Pin pin_of(const Node& node) const;
  /// The node patterns that match no node of the graph or its subgraphs.
  std::vector<std::string> unmatched_patterns(const Graph& graph) const;
  /// The names in the operator rules that are no operator's, and so must be a fusion's.
  std::vector<std::string> fusion_names() const;

  /// The kernels for a node that the pin allows, in the order in which they are asked.
  std::vector<Candidate> candidates(const Node& node, const Pin& pin) const;
  /// Why a kernel does not take a node, or nothing if it does.
  std::optional<std::string> refusal(const Kernel& kernel, const Node& node, const TypeSource& types) const;

 private:
  using Rules = std::vector<std::pair<std::string, Pin>>;

  const Host* host_;
  std::vector<const Backend*> backends_;
  Rules by_op_;
  Rules by_fusion_;
  Rules by_node_;  ///< Longest pattern first.
};

/// Whether a backend computes the node, and not the core.
bool needs_kernel(const Node& node);

}  // namespace tenon
