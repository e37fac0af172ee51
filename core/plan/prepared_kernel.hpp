// The two stages of a kernel's life before it runs: created for a node, and prepared for a set of sizes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/passes/placement_policy.hpp"
#include "core/plan/capacity.hpp"
#include "tenon/abi/layouts.h"

namespace tenon {

/// The host's table for abi/layouts.h.
const tenon_layouts_api& layouts_extension();

class CreatedKernel {
 public:
  /// Throws what `create` reports. The node must outlive this.
  CreatedKernel(Candidate choice, const Node& node, const TypeSource& types, const Host& host);
  CreatedKernel(const CreatedKernel&) = delete;
  CreatedKernel& operator=(const CreatedKernel&) = delete;
  ~CreatedKernel();

  const Backend& backend() const { return *choice_.backend; }
  const Kernel& kernel() const { return *choice_.kernel; }
  void* state() const { return state_; }

 private:
  Candidate choice_;
  GraphViews views_;
  void* state_;
};

/// What a plan can tell a kernel about its operands, beside their types.
struct Offer {
  struct Input {
    /// The form in which it was made, if the kernel could read it so.
    const tenon_layout* layout = nullptr;
    Capacity capacity;
    /// Whether it is state that the Context has carried into this segment.
    bool is_state = false;

    bool operator==(const Input&) const = default;
  };

  std::vector<Input> inputs;
  /// Bit i: output i, of the first 64, is state that the Context carries on.
  std::uint64_t state_outputs = 0;

  bool operator==(const Offer&) const = default;
};

/// The host's side of tenon_preparation, and what the kernel asked for through it.
class PreparedKernel : public tenon_preparation {
 public:
  struct Input {
    const tenon_layout* wanted = nullptr;
    bool is_skipped = false;
    bool accepts_capacity = false;

    bool operator==(const Input&) const = default;
  };
  struct Output {
    const tenon_layout* layout = nullptr;
    /// The input that it extends.
    std::optional<std::size_t> past;
    /// Set only if both are state.
    Capacity capacity;
  };

  /// Throws what `prepare` reports.
  PreparedKernel(const CreatedKernel& created, const Node& prepared_node, const TypeSource& concrete_types,
                 const Host& host, Offer offer);
  PreparedKernel(const PreparedKernel&) = delete;
  PreparedKernel& operator=(const PreparedKernel&) = delete;
  ~PreparedKernel();

  static PreparedKernel& of(tenon_preparation* preparation) { return *static_cast<PreparedKernel*>(preparation); }

  /// The slots of abi/append.h that serve `prepare`.
  static void accept_capacity(tenon_preparation* preparation, std::uint64_t input, std::int64_t* capacity);
  static void extend(tenon_preparation* preparation, std::uint64_t output, std::uint64_t input, std::int64_t axis,
                     std::int64_t* capacity);

  const CreatedKernel& created() const { return created_; }
  const Offer& offer() const { return offer_; }
  /// Valid only while the kernel is being prepared.
  Bindings bindings() const { return bindings_; }
  void* prepared() const { return prepared_; }
  std::size_t scratch_bytes() const { return scratch_bytes_; }
  /// What the kernel called the implementation that it chose; empty if it did not say.
  const std::string& description() const { return description_; }
  const std::vector<Input>& inputs() const { return inputs_; }
  const std::vector<Output>& outputs() const { return outputs_; }
  /// Pairs of an output and an input that may share memory.
  const std::vector<std::pair<std::size_t, std::size_t>>& in_place() const { return in_place_; }
  /// Whether one can stand in for the other in a plan, given memory of the right sizes.
  bool has_same_requests(const PreparedKernel& other) const;

  GraphViews& views() { return views_; }
  /// For the one holder of a kernel that is not running: releases it, has its views changed, and prepares it for those.
  /// Returns whether it makes the same requests as before. If it throws, this is good for nothing more.
  bool prepare_again(Offer offer, const std::function<void()>& change_views);

 private:
  struct Slots;
  friend const tenon_layouts_api& layouts_extension();

  void prepare();
  void release();
  void check_capacities();

  const CreatedKernel& created_;
  GraphViews views_;
  Offer offer_;
  Bindings bindings_;
  void* prepared_ = nullptr;
  std::size_t scratch_bytes_ = 0;
  std::string description_;
  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
  std::vector<std::pair<std::size_t, std::size_t>> in_place_;
  /// The requests return no status, so the first bad one is reported when `prepare` returns.
  const char* misuse_ = nullptr;
  bool needs_release_ = false;
};

}  // namespace tenon
