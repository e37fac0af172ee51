// A region as the app holds it: a graph that is loaded into whichever worker process is alive, and a stand-in for it.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/isolation/region.hpp"
#include "core/isolation/remote_kernel.hpp"
#include "core/plan/recent_cache.hpp"

namespace tenon {

/// Thread-safe.
class RemoteRegion {
 public:
  /// The graph's inputs and outputs stand for the node's, less constants, repeats and those that are omitted.
  RemoteRegion(IsolatedBackend& isolated, const Node& node, Graph graph, std::vector<std::size_t> input_positions);
  RemoteRegion(const RemoteRegion&) = delete;
  RemoteRegion& operator=(const RemoteRegion&) = delete;
  ~RemoteRegion();

  const std::vector<std::size_t>& input_positions() const { return input_positions_; }
  std::size_t symbol_count() const { return symbol_count_; }

  // These are the steps of its kernel.
  void create();
  void prepare(const tenon_node& node, Bindings bindings);
  void run(const tenon_call& call, Bindings bindings);

 private:
  struct Loaded;

  /// Its number in that process.
  std::uint64_t load(const std::shared_ptr<Connection>& connection, const Watch* watch);
  void run_in_worker(const tenon_call& call, Bindings bindings, const Watch* watch,
                     const std::shared_ptr<Connection>& connection);
  void run_in_app(const tenon_call& call, Bindings bindings, const Watch* watch);
  /// The same graph on the other backends.
  const Region& stand_in();
  /// Whether the worker has failed lately, and the stand-in can do its work.
  bool leaves_worker_resting();
  /// Whether the next backends are to step in, for which it gives the warning.
  bool falls_back(const WorkerFault& fault);

  IsolatedBackend& isolated_;
  const Node& node_;
  const Graph graph_;
  const std::vector<std::size_t> input_positions_;
  const std::size_t symbol_count_;
  const bool has_effects_;
  CancellableLock::Flag is_loading_ = 0;
  std::shared_ptr<const Loaded> loaded_;
  Backoff shortages_;
  RecentCache<bool, std::shared_ptr<const Region>> stand_in_{1};
};

}  // namespace tenon
