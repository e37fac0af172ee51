// FOO's kernels for single nodes, and its private layout.
#include <algorithm>

#include "backend.hpp"
#include "simulator.hpp"
#include "tenon/kit/append.hpp"

namespace foo {
namespace {

constexpr tenon_layout channels_last{
    .size = sizeof(tenon_layout),
    .name = "nhwc4",
    .byte_size = [](const tenon_layout* /*layout*/, const tenon_tensor* tensor) -> std::uint64_t {
      return bytes_of(view_of(kit::Tensor(tensor), 0, true));
    },
    .convert =
        [](const tenon_layout* /*layout*/, const tenon_call* raw_call, tenon_error* error) {
          return kit::guard(error, [&] {
            const kit::Call call(raw_call, error);
            const Instruction copy{.output = view_of(call.output(), 1, call.output().layout() != nullptr),
                                   .inputs = {view_of(call.input(0), 0, call.input(0).layout() != nullptr)}};
            launch(call, std::make_shared<Routine>(Routine{{copy}}));
          });
        },
};

bool is_read_twice(kit::Node node, std::size_t input) {
  for (std::size_t other = 0; other < node.input_count(); ++other) {
    if (other != input && node.input(other) == node.input(input)) {
      return true;
    }
  }
  return false;
}

/// An element-wise operator reads each input as it arrives, and passes the first one's layout on.
void follow_arriving_layouts(const kit::Preparation& preparation, Assembler& assembler) {
  for (std::size_t input = 0; input < preparation.input_count(); ++input) {
    if (preparation.arriving_layout(input) != nullptr) {
      preparation.want_layout(input, &channels_last);
      assembler.set_channels_last(preparation.input(input));
    } else if (preparation.input(input)) {
      assembler.set_strides(preparation.input(input), kit::accept_capacity(preparation, input).strides);
    }
  }
  const bool has_same_shape = preparation.same_shape(preparation.input(0), preparation.output());
  if (has_same_shape && preparation.arriving_layout(0) != nullptr) {
    preparation.make_layout(0, &channels_last);
    assembler.set_channels_last(preparation.output());
  }
  if (has_same_shape) {
    preparation.allow_in_place(0, 0);
  }
}

std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& preparation) {
  Assembler assembler(preparation, Backend::of(preparation.backend()).in_half_precision);
  if (preparation.is("Conv")) {
    keep_channels_last(preparation, assembler);
  } else if (preparation.domain().empty()) {
    follow_arriving_layouts(preparation, assembler);
  }
  assembler.add(preparation);
  return launcher(preparation, assembler.finish());
}

}  // namespace

/// The call's tensors end with the call, so the command keeps their addresses.
void launch(const kit::Call& call, std::shared_ptr<const Routine> routine) {
  std::vector<std::pair<const tenon_buffer*, std::uint64_t>> addresses;
  const auto add = [&](const tenon_tensor* tensor) {
    addresses.emplace_back(tensor != nullptr ? tensor->buffer : nullptr, tensor != nullptr ? tensor->offset : 0);
  };
  std::for_each_n(call.raw()->inputs, call.input_count(), add);
  std::for_each_n(call.raw()->outputs, call.output_count(), add);
  add(call.raw()->scratch);
  static_cast<Stream*>(call.stream<foo_stream>())
      ->enqueue([routine = std::move(routine), addresses = std::move(addresses)] {
        std::vector<std::byte*> memories;
        memories.reserve(addresses.size());
        for (const auto& [buffer, offset] : addresses) {
          memories.push_back(buffer != nullptr ? static_cast<std::byte*>(device_memory(buffer, offset)) : nullptr);
        }
        for (const Instruction& instruction : routine->instructions) {
          execute(instruction, memories);
        }
      });
}

void keep_channels_last(const kit::Preparation& preparation, Assembler& assembler) {
  if (!is_read_twice(preparation, 0)) {
    preparation.want_layout(0, &channels_last);
    assembler.set_channels_last(preparation.input(0));
  }
  preparation.make_layout(0, &channels_last);
  assembler.set_channels_last(preparation.output());
}

std::unique_ptr<kit::Prepared> launcher(const kit::Preparation& preparation, Routine routine) {
  preparation.request_scratch(routine.scratch_bytes);
  return kit::prepared(
      [kept = std::make_shared<const Routine>(std::move(routine))](const kit::Call& call) { launch(call, kept); });
}

void add_kernels(kit::Registry& registry) {
  const kit::KernelSteps steps{.supports = refusal_of, .prepare = prepare};
  for (const char* op : {"Add", "Sub", "Mul", "Div", "Relu", "Clip", "Conv", "Softmax"}) {
    registry.kernel({"", op, 1, "foo"}, steps);
  }
  for (const char* op : {"SuperFOO", "SuperBAR"}) {
    registry.kernel({domain, op, 1, "foo"}, steps);
  }
}

}  // namespace foo
