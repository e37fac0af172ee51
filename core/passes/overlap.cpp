#include "core/passes/overlap.hpp"

#include <algorithm>
#include <queue>
#include <ranges>
#include <set>
#include <span>
#include <tuple>
#include <unordered_map>

#include "core/passes/dataflow.hpp"
#include "tenon/abi/async.h"

namespace tenon {
namespace {

/// A node in the order that is being made.
struct Job {
  std::vector<std::size_t> producers;
  std::vector<std::size_t> consumers;
  /// A view is where its input is.
  Place place = nullptr;
  /// Whether it reads what another device made.
  bool waits = false;
  /// Work on constants runs just before its first reader, or all the weights would be converted at once.
  bool is_on_demand = false;
  /// The most changes of place on any path from here to the end.
  int crossings_ahead = 0;
  std::size_t unfinished_producers = 0;
  bool is_done = false;
};

/// Orders consecutive nodes that may all move.
class ListScheduler {
 public:
  ListScheduler(const Graph& graph, std::span<PlacedNode> nodes, std::vector<bool>& is_sent_ahead)
      : nodes_(nodes), jobs_(nodes.size()) {
    std::unordered_map<ValueId, std::size_t> makers;
    for (std::size_t index = 0; index < nodes.size(); ++index) {
      link(graph, index, makers, is_sent_ahead);
      for (const ValueId output : present(nodes[index].node.outputs)) {
        makers.emplace(output, index);
      }
    }
    for (Job& job : jobs_ | std::views::reverse) {
      job.is_on_demand = job.is_on_demand && !job.consumers.empty();
      for (const std::size_t consumer : job.consumers) {
        const Job& next = jobs_[consumer];
        job.crossings_ahead = std::max(job.crossings_ahead, next.crossings_ahead + (next.place != job.place ? 1 : 0));
      }
    }
  }

  void reorder() {
    for (std::size_t index = 0; index < jobs_.size(); ++index) {
      Job& job = jobs_[index];
      job.unfinished_producers =
          std::ranges::count_if(job.producers, [&](std::size_t producer) { return !jobs_[producer].is_on_demand; });
      offer(index);
    }
    while (!ready_.empty()) {
      const std::size_t index = std::get<std::size_t>(ready_.top());
      ready_.pop();
      append(index);
      for (const std::size_t consumer : jobs_[index].consumers) {
        --jobs_[consumer].unfinished_producers;
        offer(consumer);
      }
    }
    std::ranges::move(ordered_, nodes_.begin());
  }

 private:
  /// The least goes first: no wait, then a device's work, then the longer way ahead, then the graph's own order.
  using Priority = std::tuple<bool, bool, int, std::size_t>;

  void link(const Graph& graph, std::size_t index, const std::unordered_map<ValueId, std::size_t>& makers,
            std::vector<bool>& is_sent_ahead) {
    const PlacedNode& placed = nodes_[index];
    const Backend* backend = placed.choice.backend;
    Job& job = jobs_[index];
    job.place = backend != nullptr ? place_of(*backend) : nullptr;
    job.is_on_demand = true;
    for (const ValueId input : present(placed.node.inputs)) {
      const auto maker = makers.find(input);
      if (maker == makers.end()) {
        job.is_on_demand = job.is_on_demand && graph.type(input).constant;
        continue;
      }
      Job& producer = jobs_[maker->second];
      job.producers.push_back(maker->second);
      producer.consumers.push_back(index);
      job.is_on_demand = job.is_on_demand && producer.is_on_demand;
      if (backend == nullptr) {
        const bool is_viewed = placed.node.definition->execution == Execution::view && input == placed.node.input(0);
        job.place = is_viewed ? producer.place : job.place;
      } else if (producer.place != nullptr && producer.place != job.place && !graph.type(input).contents) {
        job.waits = true;
        is_sent_ahead[input] = true;
      }
    }
  }

  void offer(std::size_t index) {
    if (const Job& job = jobs_[index]; job.unfinished_producers == 0 && !job.is_on_demand) {
      ready_.emplace(job.waits, job.place == nullptr && nodes_[index].choice.backend != nullptr, -job.crossings_ahead,
                     index);
    }
  }

  /// With the work on constants that it needs.
  void append(std::size_t index) {
    std::vector<std::size_t> due{index};
    jobs_[index].is_done = true;
    for (std::size_t next = 0; next < due.size(); ++next) {
      for (const std::size_t producer : jobs_[due[next]].producers) {
        if (!std::exchange(jobs_[producer].is_done, true)) {
          due.push_back(producer);
        }
      }
    }
    std::ranges::sort(due);
    for (const std::size_t job : due) {
      ordered_.push_back(std::move(nodes_[job]));
    }
  }

  std::span<PlacedNode> nodes_;
  std::vector<Job> jobs_;
  std::priority_queue<Priority, std::vector<Priority>, std::greater<>> ready_;
  std::vector<PlacedNode> ordered_;
};

bool has_several_places(std::span<const PlacedNode> nodes) {
  std::set<Place> places;
  for (const PlacedNode& placed : nodes) {
    if (placed.choice.backend != nullptr) {
      places.insert(place_of(*placed.choice.backend));
    }
  }
  return places.size() > 1;
}

}  // namespace

std::vector<bool> order_for_overlap(const Graph& graph, std::vector<PlacedNode>& nodes) {
  // The host may read a result before it has heard that the device failed, so nothing must come of that but the error.
  if (!has_several_places(nodes) || std::ranges::any_of(nodes, has_effects, &PlacedNode::node)) {
    return {};
  }
  const Movable is_movable(graph);
  const auto stays = [&](const PlacedNode& placed) {
    const Node& node = placed.node;
    if (placed.choice.kernel != nullptr && (placed.choice.kernel->table.flags & TENON_KERNEL_ASYNC) != 0) {
      return true;
    }
    return !node.fused &&
           (!is_movable(node) || node.definition->is_data_dependent || node.definition->execution == Execution::core ||
            (node.definition->execution == Execution::view && !graph.type(node.input(0)).is_tensor()));
  };
  std::vector<bool> is_sent_ahead(graph.values.size());
  for (auto first = nodes.begin(); first != nodes.end();) {
    const auto end = std::find_if(first, nodes.end(), stays);
    if (has_several_places({first, end})) {
      ListScheduler(graph, {first, end}, is_sent_ahead).reorder();
    }
    first = std::find_if_not(end, nodes.end(), stays);
  }
  return is_sent_ahead;
}

}  // namespace tenon
