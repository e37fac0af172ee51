// Writes a plan's steps, moves values to where they are needed, and gives them memory.
#pragma once

#include <cstddef>
#include <memory_resource>
#include <unordered_map>
#include <vector>

#include "core/plan/plan.hpp"

namespace tenon {

/// Tensors are named by their index in the plan. It knows nothing of rules or of choosing kernels.
class PlanWriter {
 public:
  /// Makes room for a plan of about this many steps.
  void reserve(std::size_t steps);

  const PlannedTensor& tensor(std::size_t index) const { return plan_.tensors[index]; }

  /// Ways for a value to enter the plan.
  void add_incoming(PlannedTensor tensor);
  /// One of the model's, which is uploaded once.
  void add_constant(ValueId value, ConstantPtr elements);
  /// A value that follows from sizes, which is uploaded by a step.
  void add_evaluated(ValueId value, ConstantPtr elements);
  /// The output of a step that is about to be added, in memory of its own. `owner` made its layout.
  std::size_t add_result(PlannedTensor tensor, const Backend* owner);
  /// A tensor with no memory.
  std::size_t add_description(PlannedTensor tensor);
  std::size_t add_scratch(std::size_t bytes, Place place);
  /// The dense elements of `source` under another shape; a copy of them if either value is written to later.
  void add_view(ValueId source, ValueId result, Integers shape, const Node& node, bool needs_copy);

  bool has(ValueId value) const { return copies_.contains(value); }
  /// The form in which the value was made.
  std::size_t origin_index(ValueId value) const { return copies_.at(value).front(); }
  const PlannedTensor& origin(ValueId value) const { return tensor(origin_index(value)); }
  /// Null if it has not entered the plan.
  const PlannedTensor* find_origin(ValueId value) const;

  /// The value in a place and a layout of `backend`, with no gaps. Each form is made once, by steps that this adds.
  std::size_t fetch(ValueId value, Place place, const tenon_layout* layout = nullptr, const Backend* backend = nullptr,
                    bool may_be_unaligned = false);
  /// Forgets every other form of a value, after a step has written to this one.
  void mark_written(std::size_t written);

  void add_step(Step step, std::span<const std::size_t> inputs, std::span<const std::size_t> outputs);
  /// Lets an output of the last step take the memory of the input that it extends, which no later segment reads. It
  /// does so only if that is an incoming value which no later step reads either.
  void allow_append(std::size_t present, std::size_t past);

  /// Leaves the value in memory of its own, where later segments or the caller find it. It is dense, unless it may
  /// keep the layout that it was made in. If it `may_share`, a view of an incoming value is passed on with no copy.
  void send_out(ValueId value, bool to_host, bool allows_private_layout, bool may_share);
  /// Leaves it where it was appended to, gaps and all. Returns false, and does nothing, if it has no capacity.
  bool send_out_with_capacity(ValueId value);

  Plan finish(bool reuses_in_place);

 private:
  /// Memory that tensors share. Those of the arena become offsets in one block.
  struct Buffer {
    MemoryBlock block;
    std::size_t first_step = no_index;
    std::size_t last_step = 0;
    /// An earlier buffer whose memory this one takes over.
    std::size_t continues = no_index;
    bool is_lasting = false;
    bool is_in_transfer = false;
  };
  /// A transfer that has not been waited for, and the host memory that it uses.
  struct Transfer {
    Place device;
    std::size_t buffer;
    bool is_download;
    std::size_t step;
  };

  struct Append {
    std::size_t present;
    std::size_t past;
    std::size_t step;
  };

  /// Returns its buffer.
  std::size_t add_elements(ValueId value, ConstantPtr elements, ValueId evaluated);
  std::size_t add_tensor(PlannedTensor tensor, std::size_t buffer, const Backend* owner = nullptr);
  std::size_t add_buffer(MemoryBlock block);
  std::size_t fetch_dense(ValueId value, Place place);
  std::size_t convert(std::size_t source, const tenon_layout* layout, const Backend* owner);
  std::size_t transfer(std::size_t source, Place place);
  void add_copy(std::size_t source, std::size_t target);
  void wait_for(Place device);
  /// Lets the device go on with what was queued after the transfer.
  void wait_for(Transfer transfer);
  void end_transfers(Place device, std::size_t last_step);
  void wait_before_host_uses(std::size_t buffer, bool writes);
  void merge_in_place(std::size_t step_index);
  void append_in_place(const Append& append);
  std::size_t root_of(std::size_t buffer) const;
  void assign_memory();
  void hoist_uploads();

  Plan plan_;
  /// New sizes may come with every call, so the many small records below do not go to the heap one by one.
  std::pmr::monotonic_buffer_resource bookkeeping_;
  std::vector<Buffer> buffers_;
  /// By tensor: its buffer or no_index.
  std::vector<std::size_t> buffer_of_;
  /// By value: the tensors that hold it, the original first.
  std::pmr::unordered_map<ValueId, std::pmr::vector<std::size_t>> copies_{&bookkeeping_};
  /// The incoming tensors that were written to through another form, by value.
  std::unordered_map<ValueId, std::size_t> stale_incoming_;
  std::vector<Append> appends_;
  std::vector<Transfer> transfers_;
  std::vector<Place> busy_devices_;
  std::size_t event_count_ = 0;
  /// The uploads that could as well come first, since nothing before them changes their source.
  std::vector<std::size_t> early_steps_;
  bool may_have_written_inputs_ = false;
};

}  // namespace tenon
