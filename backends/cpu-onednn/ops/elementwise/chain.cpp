// Runs a chain block by block, so that the values between its operations never leave the first-level cache.
#include "ops/elementwise/chain.hpp"

#include <algorithm>
#include <memory>
#include <vector>

#include "base/scratch.hpp"
#include "base/strided_copy.hpp"
#include "layouts/channels_last.hpp"
#include "layouts/widened.hpp"
#include "simd/operation.hpp"
#include "tenon/kit/pattern.hpp"

namespace tenon::cpu {
namespace {

constexpr std::int64_t longest_block = 512;
constexpr std::int64_t operations_per_thread = 16384;

std::int64_t element_bytes(kit::Tensor tensor) { return bits_of(computed_type(tensor.dtype())) / 8; }

/// Whether a node that is computed in float32 can give a number that its 16-bit output cannot hold.
bool needs_rounding(kit::Node node) {
  constexpr std::array exact{"Abs", "Ceil", "Clip", "Floor", "Max", "Min", "Neg", "Relu", "Round", "Sign", "Where"};
  return is_half(node.output().dtype()) && std::ranges::count(exact, node.op()) == 0;
}

template <DType Half>
void round_to_half(const Arrays& arrays) {
  round_to(Half, static_cast<const float*>(arrays.operands[0]), static_cast<float*>(arrays.result), arrays.count);
}

/// Values are numbered: the node's inputs, then the result of each step.
struct Step {
  Operation operation;
  std::array<std::size_t, 3> operands;
  std::int64_t result_bytes;
};

class PreparedChain final : public kit::Prepared {
 public:
  PreparedChain(const kit::Preparation& node, const std::vector<Step>& steps, const std::vector<std::size_t>& used)
      : steps_(steps), first_result_(node.input_count()), count_(node.output().count()), row_(count_) {
    use_widened_layout(node);
    const bool channels_go_last = keeps_channels_last(node, used);
    if (channels_go_last) {
      make_channels_last(node);
    }
    const int workers = node.host().thread_count();
    const std::int64_t block = std::min(count_, longest_block);
    ScratchPlan scratch;
    sources_.reserve(used.size());
    for (const std::size_t input : used) {
      const StridedCopy reader = read(node, input, channels_go_last);
      const std::int64_t bytes = reader.is_plain() ? 0 : block * reader.element_bytes();
      sources_.push_back({input, reader, scratch.add<std::byte>(bytes, workers)});
      if (reader.is_plain() && reader.element_bytes() == steps.back().result_bytes) {
        node.allow_in_place(0, input);
      } else if (reader.run_length() >= longest_block / 4) {
        row_ = std::min(row_, reader.run_length());
      }
    }
    for (std::size_t index = 0; index + 1 < steps.size(); ++index) {
      buffers_.push_back(scratch.add<std::byte>(block * steps[index].result_bytes, workers));
    }
    values_ = scratch.add<const std::byte*>(static_cast<std::int64_t>(first_result_ + steps.size()), workers);
    scratch.request(node);
  }

  /// For one step on one block of plain inputs, where finding the blocks would cost more than the loop. Else null.
  std::unique_ptr<kit::Prepared> as_single_loop() const {
    const auto is_plain = [](const Source& source) { return source.reader.is_plain(); };
    if (steps_.size() != 1 || count_ > longest_block || sources_.empty() || !std::ranges::all_of(sources_, is_plain)) {
      return nullptr;
    }
    auto inputs = steps_.front().operands;
    for (auto& input : inputs) {
      // The operation does not read an operand that it lacks, so any input will do for that.
      input = std::ranges::count(sources_, input, &Source::input) > 0 ? input : sources_.front().input;
    }
    return kit::prepared([&operation = steps_.front().operation, inputs, count = count_](const kit::Call& call) {
      operation.loop({{call.input(inputs[0]).data(), call.input(inputs[1]).data(), call.input(inputs[2]).data()},
                      call.output().data(),
                      count,
                      operation.alpha,
                      operation.beta});
    });
  }

  void run(const kit::Call& call) const override {
    const std::int64_t grain = operations_per_thread / static_cast<std::int64_t>(steps_.size());
    call.host().parallel_ranges(count_, grain, [&](std::int64_t begin, std::int64_t end, int worker) {
      const std::byte** const values = values_.in(call, worker);
      for (const Source& source : sources_) {
        if (source.reader.is_fill()) {
          values[source.input] = source.read(call, worker, 0, std::min(count_, longest_block));
        }
      }
      while (begin < end) {
        const std::int64_t count = std::min({longest_block, end - begin, row_ - begin % row_});
        run_block(call, worker, begin, count);
        begin += count;
      }
    });
  }

 private:
  struct Source {
    std::size_t input;
    StridedCopy reader;
    ScratchArray<std::byte> buffer;

    const std::byte* read(const kit::Call& call, int worker, std::int64_t begin, std::int64_t count) const {
      const std::byte* const data = call.input(input).data();
      return reader.is_plain() ? data + begin * reader.element_bytes()
                               : reader.read(data, begin, count, buffer.in(call, worker));
    }
  };

  /// The output keeps that layout if at least as many inputs arrive in it as would have to be converted to it.
  static bool keeps_channels_last(const kit::Preparation& node, const std::vector<std::size_t>& used) {
    const auto has_channels_last = [&](std::size_t input) {
      return arrives_channels_last(node, input) && !is_half(node.input(input).dtype()) &&
             node.input(input).rank() == node.output().rank();
    };
    const auto needs_converting = [&](std::size_t input) {
      const kit::Tensor tensor = node.input(input);
      return !has_channels_last(input) && !tensor.is_constant() && tensor.count() == node.output().count();
    };
    const std::int64_t arriving = std::ranges::count_if(used, has_channels_last);
    return !is_half(node.output().dtype()) && arriving > 0 && arriving >= std::ranges::count_if(used, needs_converting);
  }

  /// A small input is read through strides in the layout that it has. One as large as the output is better converted.
  static StridedCopy read(const kit::Preparation& node, std::size_t input, bool channels_go_last) {
    const kit::Tensor tensor = node.input(input);
    const kit::Sizes shape = node.output().shape();
    bool is_channels_last = arrives_channels_last(node, input);
    if (tensor.count() == node.output().count()) {
      is_channels_last = tensor.rank() == node.output().rank() && channels_go_last;
    }
    is_channels_last = is_channels_last && !is_half(tensor.dtype());
    if (is_channels_last) {
      want_channels_last(node, input);
    }
    return {shape, stored_view(tensor.shape(), is_channels_last).broadcast(shape).strides,
            stored_view(shape, channels_go_last).strides, element_bytes(tensor)};
  }

  void run_block(const kit::Call& call, int worker, std::int64_t begin, std::int64_t count) const {
    const std::byte** const values = values_.in(call, worker);
    for (const Source& source : sources_) {
      if (!source.reader.is_fill()) {
        values[source.input] = source.read(call, worker, begin, count);
      }
    }
    for (std::size_t index = 0; index < steps_.size(); ++index) {
      const auto& [operation, operands, result_bytes] = steps_[index];
      std::byte* const result =
          index < buffers_.size() ? buffers_[index].in(call, worker) : call.output().data() + begin * result_bytes;
      operation.loop({{values[operands[0]], values[operands[1]], values[operands[2]]},
                      result,
                      count,
                      operation.alpha,
                      operation.beta});
      values[first_result_ + index] = result;
    }
  }

  const std::vector<Step>& steps_;
  std::size_t first_result_;
  std::int64_t count_;
  std::int64_t row_;  ///< Blocks end where rows of this length do, so that a repeated row is read where it lies.
  std::vector<Source> sources_;
  std::vector<ScratchArray<std::byte>> buffers_;
  ScratchArray<const std::byte*> values_;
};

class Chain final : public kit::Kernel {
 public:
  explicit Chain(kit::Node node) : input_count_(node.input_count()) {
    std::vector<kit::Tensor> values;
    values.reserve(input_count_);
    for (std::size_t index = 0; index < input_count_; ++index) {
      values.push_back(node.input(index));
    }
    for (std::size_t index = 0; index < kit::members_of(node); ++index) {
      add_member(kit::member_of(node, index), values);
    }
  }

  std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& node) override {
    for (std::size_t input = 0; input < input_count_; ++input) {
      if (node.input(input) && std::find(used_inputs_.begin(), used_inputs_.end(), input) == used_inputs_.end()) {
        node.skip_input(input);
      }
    }
    auto chain = std::make_unique<PreparedChain>(node, steps_, used_inputs_);
    std::unique_ptr<kit::Prepared> single = chain->as_single_loop();
    return single ? std::move(single) : std::move(chain);
  }

 private:
  void add_member(kit::Node member, std::vector<kit::Tensor>& values) {
    const auto operand = [&](std::size_t input) {
      const std::size_t value = kit::enlist(values, member.input(input));
      if (value < input_count_) {
        kit::enlist(used_inputs_, value);
      }
      return value;
    };
    const auto add_step = [&](const Operation& operation, const std::array<std::size_t, 3>& operands) {
      steps_.push_back({operation, operands, element_bytes(member.output())});
      values.emplace_back();
      return values.size() - 1;
    };

    const Operation operation = find_operation(member).value_or(Operation{});
    std::size_t result = operand(0);
    if (operation.folds) {
      for (std::size_t input = 1; input < operation.arity; ++input) {
        result = add_step(operation, {result, operand(input), result});
      }
    } else {
      const std::size_t last = operation.arity - 1;
      result = add_step(operation, {result, operand(std::min<std::size_t>(1, last)), operand(last)});
    }
    if (needs_rounding(member)) {
      const bool is_float16 = member.output().dtype() == DType::float16;
      result = add_step({is_float16 ? round_to_half<DType::float16> : round_to_half<DType::bfloat16>},
                        {result, result, result});
    }
    values[result] = member.output();
  }

  std::size_t input_count_;
  std::vector<Step> steps_;
  std::vector<std::size_t> used_inputs_;
};

}  // namespace

kit::KernelSteps chain_steps() {
  return {.create = [](kit::Node node, void* /*backend*/) { return std::make_unique<Chain>(node); }};
}

void add_elementwise_kernels(kit::Registry& registry) {
  kit::KernelSteps steps = chain_steps();
  steps.supports = [](kit::Node node) {
    return find_operation(node)
               ? kit::Refusal()
               : kit::message("has no loop for this form from ", node.input(0).dtype(), " to ", node.output().dtype());
  };
  for (const char* op : elementwise_operators()) {
    registry.kernel(op, steps);
  }
}

}  // namespace tenon::cpu
