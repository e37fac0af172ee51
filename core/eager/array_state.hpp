// What the public Array, Device and OperatorState hold.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "shape_inference/value_type.hpp"
#include "tenon/eager.hpp"

namespace tenon {

using detail::ArrayAccess;
using detail::ArrayState;
using detail::Backend;
using detail::KeptState;
using detail::Session;

struct Cell;
struct DeferredValue;
struct SparseParts;

/// An array's part in gradients.
class Tracking {
 public:
  virtual ~Tracking() = default;
  /// Whether a tape still needs the elements as they are, so that nothing may write to the array.
  virtual bool is_on_tape() const = 0;
};

/// The caller's side of an array. Queued work holds only the cell, so the rest never dies on a worker.
struct detail::ArrayState {
  std::shared_ptr<Session> session;
  const Backend* place = nullptr;  ///< Null for the host.
  DType dtype = DType::none;
  StorageKind storage = StorageKind::dense;

  /// The elements of a dense array; null while it is deferred.
  std::shared_ptr<Cell> cell;
  std::shared_ptr<SparseParts> sparse;
  /// While this is set, `cell` and `sparse` are not to be looked at.
  std::atomic<bool> is_deferred = false;
  std::shared_ptr<DeferredValue> deferred;
  std::shared_ptr<Tracking> tracking;
};

struct detail::ArrayAccess {
  /// Throws if there is no array.
  static ArrayState& state(const Array& array);
  static const std::shared_ptr<ArrayState>& shared_state(const Array& array) { return array.state_; }
  static Array wrap(std::shared_ptr<ArrayState> state) { return Array(std::move(state)); }

  static Device device(std::shared_ptr<Session> session, const Backend* place) { return {std::move(session), place}; }
  static const std::shared_ptr<Session>& session(const Device& device) { return device.session_; }
  static const Backend* place(const Device& device) { return device.place_; }
  static const std::shared_ptr<KeptState>& kept(const OperatorState& state) { return state.kept_; }
};

/// A dense array on a device that remembers its elements, so that a rule can read them with no wait.
Array constant_array(const ConstantPtr& elements, const Device& device);
/// The elements of a small dense array, if they can be had with no wait: it is ready in host memory, or was made from
/// values on the host or from sizes and has not been written to. Otherwise null.
ConstantPtr known_elements(const Array& array);
/// An untracked array with the elements that this one has now. They share memory until one of them is written to.
Array snapshot(const Array& array);
/// A snapshot of `next` that behaves like `previous` once `next` has been assigned to it: if `next` has failed, it goes
/// back to the last good elements of `previous`. The two have one type, shape and device.
Array snapshot_over(const Array& previous, const Array& next);

}  // namespace tenon
