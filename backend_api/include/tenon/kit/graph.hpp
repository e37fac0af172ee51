// What a backend's pass sees of a graph, and how it proposes a fusion or a rewrite. See abi/passes.h.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "tenon/abi/passes.h"
#include "tenon/kit/builder.hpp"
#include "tenon/kit/kernel.hpp"

namespace tenon::kit {

/// The views in a Fusion end with the pass. Its steps are given the fused node, whose `member`s are
/// in this order, so they should keep positions and plain values only.
struct Fusion {
  std::string name;
  std::vector<Node> members;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  KernelSteps steps;
};

class Graph {
 public:
  Graph(tenon_graph* graph, tenon_error* error) : graph_(graph), error_(error) {}

  Host host() const { return Host(graph_->host); }

  /// Calls `visit(node)` in running order, skipping nodes that were claimed in the meantime.
  template <typename Visit>
  void for_each_node(const Visit& visit) const {
    const std::uint64_t count = graph_->api->node_count(graph_);
    for (std::uint64_t index = 0; index < count; ++index) {
      if (const Node node(graph_->api->node(graph_, index)); node) {
        visit(node);
      }
    }
  }

  /// Tests as false for an input, a constant, or a producer that the pass may not claim.
  Node producer(Tensor value) const { return Node(graph_->api->producer(graph_, value.raw())); }
  std::size_t consumer_count(Tensor value) const { return graph_->api->consumer_count(graph_, value.raw()); }
  Node consumer(Tensor value, std::size_t index) const {
    return Node(graph_->api->consumer(graph_, value.raw(), index));
  }
  /// The one node that reads the value, if nothing else does and it is no result of the graph.
  Node sole_consumer(Tensor value) const {
    return !value.is_result() && consumer_count(value) == 1 ? consumer(value, 0) : Node();
  }

  /// Returns the host's reason if it refuses, in which case the graph is unchanged.
  Refusal fuse(Fusion fusion) const {
    detail::require_one_entry(fusion.steps, fusion.name);
    const auto members = detail::handles(fusion.members);
    const auto inputs = detail::handles(fusion.inputs);
    const auto outputs = detail::handles(fusion.outputs);
    const tenon_kernel kernel = detail::kernel_table(*new KernelSteps(std::move(fusion.steps)));
    const tenon_fusion proposal{
        .size = sizeof(tenon_fusion),
        .name = fusion.name.c_str(),
        .member_count = members.size(),
        .members = members.data(),
        .input_count = inputs.size(),
        .inputs = inputs.data(),
        .output_count = outputs.size(),
        .outputs = outputs.data(),
        .kernel = &kernel,
        .release_user = [](void* user) { delete static_cast<KernelSteps*>(user); },
    };
    return refusal(graph_->api->fuse(graph_, &proposal, error_));
  }

  /// Calls `build(builder)`, which must replace every value of the region that is read outside it.
  /// Returns the reason if the host or `build` finds the rewrite invalid, and the graph is then unchanged.
  template <typename Build>
  Refusal rewrite(const std::vector<Node>& region, Build build) const {
    const auto members = detail::handles(region);
    const auto call = [](void* user, tenon_builder* builder, tenon_error* error) {
      return guard(error, [&] { (*static_cast<Build*>(user))(Builder(builder, error)); });
    };
    const tenon_rewrite proposal{sizeof(tenon_rewrite), members.size(), members.data(), call, &build};
    return refusal(graph_->api->rewrite(graph_, &proposal, error_));
  }

  tenon_graph* raw() const { return graph_; }

 private:
  Refusal refusal(tenon_status status) const {
    if (status == TENON_INVALID) {
      return error_->message(error_);
    }
    check(status, error_);
    return {};
  }

  tenon_graph* graph_;
  tenon_error* error_;
};

}  // namespace tenon::kit
