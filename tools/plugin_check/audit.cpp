#include "tools/plugin_check/audit.hpp"

#include <algorithm>
#include <cstring>
#include <map>

#include "core/execute/completion.hpp"
#include "core/loader/abi_tables.hpp"
#include "tools/comparison.hpp"

namespace tenon::tools {
namespace {

using Bytes = std::vector<unsigned char>;

constexpr std::size_t guard_bytes = 1024;
/// As floats, NaN and about 12. No element of a right result is like both.
constexpr std::array<unsigned char, 2> poisons{0xFF, 0x41};

/// A tensor's bytes, wherever they are.
class Memory {
 public:
  Memory(const tenon_tensor& tensor, Place place, Workspace& workspace)
      : tensor_(tensor), place_(place), workspace_(&workspace) {
    const std::int64_t count = checked_count({tensor.shape, static_cast<std::size_t>(tensor.rank)});
    bytes_ = tensor.layout != nullptr ? tensor.layout->byte_size(tensor.layout, &tensor)
                                      : byte_size(static_cast<DType>(tensor.dtype), count);
  }

  const tenon_tensor* tensor() const { return &tensor_; }
  std::size_t size() const { return bytes_; }
  bool can_share_with(const Memory& other) const { return place_ == other.place_ && bytes_ == other.bytes_; }

  /// The same tensor in new memory between two guards, all filled with poison.
  Memory fenced(unsigned char poison) const {
    Memory copy = *this;
    copy.storage_ = workspace_->allocate(place_, bytes_ + 2 * guard_bytes);
    copy.move_to(*copy.storage_);
    copy.write(Bytes(bytes_ + 2 * guard_bytes, poison), true);
    return copy;
  }
  /// The same tensor in the memory of a fenced one.
  Memory within(const Memory& other) const {
    Memory copy = *this;
    copy.move_to(*other.storage_);
    return copy;
  }

  Bytes read(bool with_guards = false) const {
    Bytes bytes(bytes_ + (with_guards ? 2 * guard_bytes : 0));
    transfer(start(with_guards), {.data = bytes.data()}, bytes.size());
    return bytes;
  }
  void write(Bytes bytes, bool with_guards = false) const {
    transfer({.data = bytes.data()}, start(with_guards), bytes.size());
  }

  void require_guards(unsigned char poison, std::string_view name) const {
    const Bytes bytes = read(true);
    const auto is_touched = [&](unsigned char byte) { return byte != poison; };
    if (std::any_of(bytes.begin(), bytes.begin() + guard_bytes, is_touched)) {
      invalid("it writes before the start of {}", name);
    }
    if (std::any_of(bytes.end() - guard_bytes, bytes.end(), is_touched)) {
      invalid("it writes past the end of {}", name);
    }
  }

 private:
  void move_to(const Storage& storage) {
    tensor_.data = storage.data != nullptr ? static_cast<std::byte*>(storage.data) + guard_bytes : nullptr;
    tensor_.buffer = storage.buffer;
    tensor_.offset = storage.buffer != nullptr ? guard_bytes : 0;
  }

  tenon_tensor start(bool with_guards) const {
    return with_guards ? tenon_tensor{.data = storage_->data, .buffer = storage_->buffer} : tensor_;
  }

  void transfer(const tenon_tensor& source, const tenon_tensor& target, std::size_t count) const {
    if (place_ != nullptr) {
      workspace_->stream(*place_).copy(source, target, count);
      workspace_->stream(*place_).wait();
    } else if (count > 0) {
      std::memcpy(target.data, source.data, count);
    }
  }

  tenon_tensor tensor_;
  Place place_;
  Workspace* workspace_;
  std::size_t bytes_;
  std::shared_ptr<Storage> storage_;
};

class Audit {
 public:
  explicit Audit(const FinishedStep& finished) : finished_(finished), call_(finished.call), step_(finished.step) {
    const Plan& plan = finished.plan;
    std::vector<std::size_t> indices(plan.inputs(step_).begin(), plan.inputs(step_).end());
    indices.insert(indices.end(), plan.outputs(step_).begin(), plan.outputs(step_).end());
    indices.push_back(step_.scratch);
    for (const std::size_t index : indices) {
      given_.push_back(index != no_index ? &call_.tensors[index] : nullptr);
      const bool has_memory = index != no_index && plan.tensors[index].region != no_index;
      originals_.push_back(has_memory
                               ? std::optional(Memory(*given_.back(), plan.tensors[index].place, call_.workspace))
                               : std::nullopt);
    }
    for (std::size_t output = 0; output < step_.output_count; ++output) {
      expected_.push_back(finished.read(output));
    }
  }

  void run() const {
    for (const unsigned char poison : poisons) {
      replay(poison, std::nullopt);
    }
    for (const auto& [output, input] : step_.kernel->in_place()) {
      const std::optional<Memory>& source = originals_[input];
      const std::optional<Memory>& target = originals_[step_.input_count + output];
      if (source && target && source->can_share_with(*target)) {
        replay(poisons[0], std::pair(step_.input_count + output, input));
      }
    }
  }

 private:
  /// The positions, among all operands, of an output and of the input whose memory it takes.
  using Sharing = std::optional<std::pair<std::size_t, std::size_t>>;

  std::string name_of(std::size_t operand) const {
    if (operand < step_.input_count) {
      return fmt::format("input {}", operand);
    }
    return operand + 1 < given_.size() ? fmt::format("output {}", operand - step_.input_count) : "its scratch memory";
  }

  void replay(unsigned char poison, Sharing sharing) const {
    std::map<std::size_t, Memory> fenced;
    std::vector<const tenon_tensor*> operands = given_;
    for (std::size_t operand = 0; operand < operands.size(); ++operand) {
      if (const std::optional<Memory>& original = originals_[operand]) {
        const bool is_shared = sharing && sharing->first == operand;
        const Memory& memory =
            fenced.emplace(operand, is_shared ? original->within(fenced.at(sharing->second)) : original->fenced(poison))
                .first->second;
        operands[operand] = memory.tensor();
        if (operand < step_.input_count) {
          memory.write(original->read());
        }
      }
    }
    KernelCall call = call_;
    call.inputs = operands.data();
    call.outputs = operands.data() + step_.input_count;
    call.scratch = operands.back();
    call_plugin([&](tenon_error* error) { return run_to_end(step_.kernel->created().kernel().table, call, error); });

    for (const auto& [operand, memory] : fenced) {
      if (!sharing || operand != sharing->first) {
        memory.require_guards(poison, name_of(operand));
      }
      if (operand >= step_.input_count && operand + 1 < operands.size()) {
        require_result(operand, memory, sharing);
      } else if (operand < step_.input_count && (!sharing || operand != sharing->second) &&
                 memory.read() != original(operand).read()) {
        invalid("it changes {}", name_of(operand));
      }
    }
  }

  const Memory& original(std::size_t operand) const { return originals_[operand].value(); }

  /// The result goes where the first one was, from where it can be read whatever its layout.
  void require_result(std::size_t operand, const Memory& result, Sharing sharing) const {
    const std::size_t output = operand - step_.input_count;
    original(operand).write(result.read());
    if (const std::optional<std::string> fault = difference(finished_.read(output), expected_[output])) {
      if (sharing) {
        invalid("it allows {} in place of {}, but then gives another result: {}", name_of(sharing->first),
                name_of(sharing->second), *fault);
      }
      invalid("it leaves part of {} unwritten, or reads memory that is not its own: {}", name_of(operand), *fault);
    }
  }

  const FinishedStep& finished_;
  const KernelCall& call_;
  const Step& step_;
  /// By operand: the inputs, the outputs, then scratch.
  std::vector<const tenon_tensor*> given_;
  std::vector<std::optional<Memory>> originals_;
  std::vector<Value> expected_;
};

}  // namespace

void audit(const FinishedStep& finished) {
  const Definition* definition = finished.step.node->definition;
  if (definition != nullptr && (!definition->is_pure() || definition->is_data_dependent)) {
    return;
  }
  try {
    Audit(finished).run();
  } catch (const Error& fault) {
    throw located("the kernel for " + finished.step.node->op, fault);
  }
}

}  // namespace tenon::tools
