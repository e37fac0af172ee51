// The tape is no list: each tracked array points to what made it, so a part of the tape dies with its arrays.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/eager/array_state.hpp"
#include "tenon/gradients.hpp"

namespace tenon {

class Vertex;

/// Where a tracked array came from. An untracked one has no vertex.
struct Origin {
  std::shared_ptr<Vertex> vertex;
  std::size_t output = 0;
};

/// What a backward pass asks of an entry.
struct BackwardStep {
  const std::shared_ptr<Vertex>& vertex;
  std::span<const Array> seeds;  ///< Per output, or no array.
  const std::vector<bool>& wanted;
  bool is_recorded = false;
  /// Per input, the sum of its gradient so far, or no array. An entry that takes one out of here adds its share to it.
  std::span<Array> sums = {};
};

/// A recorded call. It keeps snapshots, which are untracked, so that no array owns itself through it.
class TapeEntry {
 public:
  explicit TapeEntry(std::span<const Array> inputs);
  TapeEntry(const TapeEntry&) = delete;
  TapeEntry& operator=(const TapeEntry&) = delete;
  virtual ~TapeEntry();

  /// Per input.
  const std::vector<Origin>& origins() const { return origins_; }
  /// Queues the gradients of the inputs. No array stands for zeros.
  virtual std::vector<Array> propagate(const BackwardStep& step) const = 0;

 private:
  std::vector<Origin> origins_;
};

struct VariableState {
  std::weak_ptr<ArrayState> array;
  GradientMode mode = GradientMode::write;
  StorageKind storage = StorageKind::dense;
  Array gradient;  ///< Under a BriefLock of this state.
};

/// A variable, or a call with its outputs: what PyTorch's autograd calls a `Node`, or `grad_fn`. Thread-safe.
class Vertex {
 public:
  /// A recorded gradient leads back to its variable's vertex, so the vertex must not own the variable.
  explicit Vertex(const std::shared_ptr<VariableState>& variable);
  Vertex(std::string maker, std::size_t output_count, std::shared_ptr<const TapeEntry> entry);
  Vertex(const Vertex&) = delete;
  Vertex& operator=(const Vertex&) = delete;
  ~Vertex();

  /// Greater than that of every vertex that this one follows from.
  std::uint64_t order() const { return order_; }
  std::size_t output_count() const { return output_count_; }
  /// The operator, for messages; empty for a variable.
  const std::string& maker() const { return maker_; }
  bool is_variable() const { return maker_.empty(); }
  /// Null for a call, and once the array is gone or has been made something else.
  std::shared_ptr<VariableState> variable() const { return variable_.lock(); }

  /// Null for a variable, and once it is freed.
  std::shared_ptr<const TapeEntry> entry() const;
  void free();
  /// Whether it is a call that is not freed, or a variable that one reads.
  bool is_on_tape() const { return is_variable() ? readers_ > 0 : entry() != nullptr; }

 private:
  friend class TapeEntry;

  std::uint64_t order_;
  std::string maker_;
  std::size_t output_count_ = 1;
  std::weak_ptr<VariableState> variable_;
  std::atomic<std::size_t> readers_ = 0;
  std::shared_ptr<const TapeEntry> entry_;
};

/// These two take no array too.
Origin origin_of(const Array& array);
std::shared_ptr<VariableState> variable_of(const Array& array);

/// With no vertex, it makes the array an untracked one.
void track(const Array& array, Origin origin, std::shared_ptr<VariableState> variable = nullptr);
/// A snapshot that counts as coming from there.
Array tracked_snapshot(const Array& array, Origin origin);
/// A snapshot for an entry to keep, or no array for none.
Array kept_snapshot(const Array& array);

}  // namespace tenon
