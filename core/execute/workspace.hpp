// All that a Context owns and reuses from call to call: arenas, streams, buffers and operator state.
#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/execute/platform.hpp"
#include "core/execute/undo_log.hpp"
#include "core/memory/allocator.hpp"
#include "core/memory/text_pool.hpp"
#include "core/observe/watch.hpp"

namespace tenon {

/// What one node keeps between calls.
struct NodeState {
  std::vector<std::byte> memory;
  std::uint64_t keys_drawn = 0;
};

using NodeStates = std::unordered_map<std::uint64_t, NodeState>;

class Workspace {
 public:
  explicit Workspace(std::shared_ptr<const Platform> platform, Allocator* allocator = nullptr)
      : platform_(std::move(platform)),
        allocator_(allocator),
        async_device_(allocator != nullptr ? allocator->device() : nullptr) {}

  const Platform& platform() const { return *platform_; }
  /// That of the caller's allocator, on which work may still be queued when a run returns; null for none.
  Place async_device() const { return async_device_; }
  /// Drops something that queued work may still use.
  void retire(const std::shared_ptr<const void>& used) const;

  /// Who watches the run that is under way; null for nobody.
  const Watch* watch() const { return watch_; }
  void set_watch(const Watch* watch) { watch_ = watch; }

  /// Whether a tensor can be used where it is, as opposed to on another runtime's device.
  bool can_reach(const Storage& storage) const { return storage.place == nullptr || storage.owner == platform_; }

  std::shared_ptr<Storage> allocate(Place place, std::size_t bytes) const;
  /// As Tensor::clone, but the copy counts against the memory limit.
  Tensor clone(const Tensor& tensor) const;
  /// A part of the one arena of a place, grown if need be. Segments take turns in it, and leave nothing behind.
  const Storage& arena(Place place, std::size_t part, std::size_t bytes);
  /// Memory for a value that outlives a segment. It comes back by itself when its last tensor is gone.
  std::shared_ptr<Storage> take(Place place, std::size_t bytes);
  /// Has such memory freed with its last tensor instead.
  void remove_from_pool(const Storage& storage) noexcept;

  Stream& stream(const Backend& backend);
  /// Waits for each of its own streams that has been given work since its last wait.
  void finish();
  /// After a fault: waits for whatever the devices are still doing with our memory.
  void drain() noexcept;
  /// Logs the first.
  void note_failed_capture(const Error& fault);

  /// Drops the last call's text, and large buffers that have long been idle.
  void begin_call();
  /// It lasts until the next call begins.
  TextPool& text() { return text_; }

  UndoLog& undo_log() { return undo_log_; }

  /// Frees the arenas and the pooled buffers.
  void trim();

  const NodeStates& states() const { return states_; }
  void swap_states(NodeStates& other) { states_.swap(other); }
  void set_epoch(std::uint64_t epoch) { epoch_ = epoch; }
  NodeState& state_of(std::uint64_t node_identity) { return states_[node_identity]; }
  std::uint64_t draw_key(std::uint64_t node_identity);
  /// Forgets operator state. Random operators start again, on a sequence that `epoch` selects.
  void reset(std::uint64_t epoch);

 private:
  struct Pooled {
    std::shared_ptr<Storage> storage;
    std::uint64_t last_taken;
    std::uint64_t last_call;
    /// The storage's, here so that a search reads one array.
    std::size_t capacity;
  };

  /// Frees the idle buffers that no longer suit the sizes in use, or all idle ones.
  void sweep_pool(bool frees_all_idle);

  std::shared_ptr<const Platform> platform_;
  Allocator* allocator_;
  Place async_device_;
  const Watch* watch_ = nullptr;
  std::list<Stream> streams_;
  std::map<std::pair<Place, std::size_t>, std::shared_ptr<Storage>> arenas_;
  std::vector<Pooled> pool_;
  std::uint64_t takes_ = 0;
  std::uint64_t calls_ = 0;
  TextPool text_{platform_->budget};
  UndoLog undo_log_;
  NodeStates states_;
  std::uint64_t epoch_ = 0;
  bool has_failed_capture_ = false;
};

/// New memory, which counts against the runtime's limit.
std::shared_ptr<Storage> allocate_on(Place place, std::size_t bytes, const std::shared_ptr<const Platform>& platform);

}  // namespace tenon
