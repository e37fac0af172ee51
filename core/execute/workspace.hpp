// All that a Context owns and reuses from call to call: arenas, streams, buffers and operator state.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <list>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/execute/platform.hpp"
#include "core/execute/storage.hpp"
#include "core/execute/stream.hpp"

namespace tenon {

/// What one node keeps between calls.
struct NodeState {
  std::vector<std::byte> memory;
  std::uint64_t keys_drawn = 0;
};

class Workspace {
 public:
  explicit Workspace(std::shared_ptr<const Platform> platform) : platform_(std::move(platform)) {}

  const Platform& platform() const { return *platform_; }
  /// Whether a tensor can be used where it is, as opposed to on another runtime's device.
  bool can_reach(const Storage& storage) const { return storage.place == nullptr || storage.owner == platform_; }

  std::shared_ptr<Storage> allocate(Place place, std::size_t bytes) const;
  /// The one arena of a place, grown if need be. Segments take turns in it, and leave nothing behind.
  const Storage& arena(Place place, std::size_t bytes);
  /// Memory for a value that outlives a segment. It comes back by itself when its last tensor is gone.
  std::shared_ptr<Storage> take(Place place, std::size_t bytes);

  Stream& stream(const Backend& backend);
  /// After a fault: waits for whatever the devices are still doing with our memory.
  void drain() noexcept;

  /// Text that kernels made, which lasts until the next call begins.
  tenon_string store(std::string_view text);
  void begin_call() { text_.clear(); }

  NodeState& state_of(std::uint64_t node_identity) { return states_[node_identity]; }
  std::uint64_t draw_key(std::uint64_t node_identity);
  /// Forgets operator state. Random operators start again, on a sequence that `epoch` selects.
  void reset(std::uint64_t epoch);

 private:
  struct Pooled {
    std::shared_ptr<Storage> storage;
    std::uint64_t last_taken;
  };

  std::shared_ptr<const Platform> platform_;
  std::list<Stream> streams_;
  std::vector<std::shared_ptr<Storage>> arenas_;
  std::vector<Pooled> pool_;
  std::uint64_t takes_ = 0;
  std::deque<std::string> text_;
  std::unordered_map<std::uint64_t, NodeState> states_;
  std::uint64_t epoch_ = 0;
};

}  // namespace tenon
