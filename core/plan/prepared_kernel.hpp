// The two stages of a kernel's life before it runs: created for a node, and prepared for a set of sizes.
#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "core/passes/placement_policy.hpp"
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

/// The host's side of tenon_preparation, and what the kernel asked for through it.
class PreparedKernel : public tenon_preparation {
 public:
  struct Input {
    const tenon_layout* arriving = nullptr;
    const tenon_layout* wanted = nullptr;
    bool is_skipped = false;
  };

  /// Throws what `prepare` reports. `arriving` has a layout, or null, for each of the kernel's inputs.
  PreparedKernel(const CreatedKernel& created, const Node& prepared_node, const TypeSource& concrete_types,
                 const Host& host, const std::vector<const tenon_layout*>& arriving);
  PreparedKernel(const PreparedKernel&) = delete;
  PreparedKernel& operator=(const PreparedKernel&) = delete;
  ~PreparedKernel();

  static PreparedKernel& of(tenon_preparation* preparation) { return *static_cast<PreparedKernel*>(preparation); }

  const CreatedKernel& created() const { return created_; }
  void* prepared() const { return prepared_; }
  std::size_t scratch_bytes() const { return scratch_bytes_; }
  const std::vector<Input>& inputs() const { return inputs_; }
  const tenon_layout* output_layout(std::size_t output) const { return output_layouts_[output]; }
  /// Pairs of an output and an input that may share memory.
  const std::vector<std::pair<std::size_t, std::size_t>>& in_place() const { return in_place_; }

 private:
  struct Slots;
  friend const tenon_layouts_api& layouts_extension();

  const CreatedKernel& created_;
  GraphViews views_;
  void* prepared_ = nullptr;
  std::size_t scratch_bytes_ = 0;
  std::vector<Input> inputs_;
  std::vector<const tenon_layout*> output_layouts_;
  std::vector<std::pair<std::size_t, std::size_t>> in_place_;
  /// The requests return no status, so the first bad one is reported when `prepare` returns.
  const char* misuse_ = nullptr;
};

}  // namespace tenon
