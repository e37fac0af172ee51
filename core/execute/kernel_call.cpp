#include "core/execute/kernel_call.hpp"

#include <fmt/ranges.h>

#include "core/loader/supervisor.hpp"
#include "tenon/kit/guard.hpp"

namespace tenon {
namespace {

const KernelCall& call_of(const tenon_call* call) { return *static_cast<const KernelCall*>(call); }

/// The same for a node whichever passes ran, and in every variant of the model.
std::uint64_t identity_of(const KernelCall& call) {
  std::uint64_t hash = 0xCBF29CE484222325ULL;  // FNV-1a, so that seeded results are the same in every build.
  const auto absorb = [&](std::string_view text) {
    for (const char letter : text) {
      hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001B3ULL;
    }
  };
  const Graph& graph = call.schedule.graph();
  if (const Node* node = call.step->node) {
    absorb(graph.name);
    absorb(node->origins.empty() ? node->name : node->origins.front());
    hash ^= node->output();
  }
  return hash;
}

std::vector<std::byte>& state_for(const KernelCall& call) {
  Supervisor* supervisor = Supervisor::of_this_thread();
  std::vector<std::byte>* lent = supervisor != nullptr ? supervisor->context_state() : nullptr;
  return lent != nullptr ? *lent : call.workspace.state_of(identity_of(call)).memory;
}

std::uint64_t draw_key_for(const KernelCall& call) {
  Supervisor* supervisor = Supervisor::of_this_thread();
  return supervisor != nullptr ? supervisor->draw_key() : call.workspace.draw_key(identity_of(call));
}

bool fits(const ValueType& partial, std::span<const std::int64_t> shape) {
  const auto is_within = [](const Dim& size, std::int64_t actual) {
    return size.bounds().low <= actual && actual <= size.bounds().high;
  };
  return !partial.shape || std::ranges::equal(*partial.shape, shape, is_within);
}

std::string with_bounds(const ValueType& partial) {
  std::vector<std::string> sizes;
  for (const Dim& size : partial.shape.value_or(Shape())) {
    const Interval bounds = size.bounds();
    sizes.push_back(size.is_constant() ? size.to_string()
                                       : (bounds.high < largest_size ? fmt::format("at most {}", bounds.high) : "any"));
  }
  return fmt::format("[{}]", fmt::join(sizes, ", "));
}

void size_output(const KernelCall& call, std::size_t output, std::span<const std::int64_t> shape) {
  const std::size_t index = output < call.step->output_count ? call.plan.outputs(*call.step)[output] : no_index;
  if (index == no_index) {
    failed("the kernel sizes output {}, which the node does not have", output);
  }
  const PlannedTensor& planned = call.plan.tensors[index];
  if (!planned.partial_type) {
    // A data-dependent size can be settled after all: by a bound of 0, say.
    if (!std::ranges::equal(planned.shape, shape)) {
      failed("the kernel sizes output {} as {}, but the rule says {}", output, shape, planned.shape);
    }
    return;
  }
  if (!fits(*planned.partial_type, shape)) {
    failed("the kernel sizes output {} as {}, but the rule says {}", output, shape, with_bounds(*planned.partial_type));
  }
  if (call.provider != nullptr) {
    return call.provider->size_output(output, shape);
  }
  Value& slot = call.slots[planned.value];
  if (slot.is_tensor()) {
    failed("the kernel sizes output {} twice", output);
  }
  TensorAccess::assign(slot, planned.dtype, shape,
                       call.workspace.take(planned.place, byte_size(planned.dtype, checked_count(shape))));
  const Storage& storage = *TensorAccess::storage(slot.tensor());
  tenon_tensor& tensor = call.tensors[index];
  tensor.rank = static_cast<std::int64_t>(shape.size());
  tensor.shape = slot.tensor().shape().data();
  tensor.data = storage.data;
  tensor.buffer = storage.buffer;
}

constexpr tenon_call_api services{
    .size = sizeof(tenon_call_api),
    .size_output =
        [](const tenon_call* call, std::uint64_t output, std::int64_t rank, const std::int64_t* shape,
           tenon_error* error) {
          return kit::guard(error, [&] {
            if (rank < 0 || (rank > 0 && shape == nullptr)) {
              failed("the kernel sizes output {} with rank {} and no shape", output, rank);
            }
            size_output(call_of(call), output, {shape, static_cast<std::size_t>(rank)});
          });
        },
    .context_state =
        [](const tenon_call* call, std::uint64_t bytes, void** memory, tenon_error* error) {
          return kit::guard(error, [&] {
            if (MemoryProvider* provider = call_of(call).provider) {
              *memory = provider->context_state(bytes);
              return;
            }
            std::vector<std::byte>& state = state_for(call_of(call));
            state.resize(std::max<std::size_t>({state.size(), bytes, 1}));
            *memory = state.data();
          });
        },
    .random_key = [](const tenon_call* call, std::uint64_t* key,
                     tenon_error* error) { return kit::guard(error, [&] { *key = draw_key_for(call_of(call)); }); },
};

constexpr tenon_call_api bare_services{
    .size = sizeof(tenon_call_api),
    .size_output =
        [](const tenon_call* call, std::uint64_t output, std::int64_t rank, const std::int64_t* shape,
           tenon_error* error) {
          return kit::guard(error, [&] {
            const tenon_tensor* sized = output < call->node->output_count ? call->outputs[output] : nullptr;
            if (sized == nullptr || sized->rank != rank || !std::equal(shape, shape + rank, sized->shape)) {
              failed("the kernel sizes output {} otherwise than the rule does", output);
            }
          });
        },
    .context_state =
        [](const tenon_call* call, std::uint64_t bytes, void** memory, tenon_error* error) {
          return kit::guard(error, [&] {
            std::vector<std::byte>& state = static_cast<const BareCall*>(call)->context_state;
            state.resize(std::max<std::size_t>({state.size(), bytes, 1}));
            *memory = state.data();
          });
        },
    .random_key =
        [](const tenon_call* /*call*/, std::uint64_t* /*key*/, tenon_error* error) {
          return error->report(error, TENON_FAILED, "the kernel draws a key, but its operator is not TENON_OP_RANDOM");
        },
};

constexpr tenon_strings_api strings_table{
    .size = sizeof(tenon_strings_api),
    .store =
        [](const tenon_call* call, tenon_string text, tenon_string* stored, tenon_error* error) {
          return kit::guard(error, [&] {
            if (KernelCall::of(call) == nullptr) {
              failed("the kernel stores text, but has no output of strings");
            }
            *stored = call_of(call).workspace.text().store({text.data, text.length});
          });
        },
};

/// The input that the output extends, if the two share memory.
const Tensor* past_in_place(const KernelCall& call, std::size_t output, bool has_arguments) {
  const std::size_t index = output < call.step->output_count ? call.plan.outputs(*call.step)[output] : no_index;
  if (index == no_index || !call.step->kernel->outputs()[output].past || !has_arguments) {
    failed("the kernel preserves output {}, which it does not extend, or names no box in it", output);
  }
  const PlannedTensor& present = call.plan.tensors[index];
  if (!present.capacity) {
    return nullptr;
  }
  const MemoryBlock& block = call.plan.blocks[present.block];
  if (block.past == no_value) {
    return nullptr;
  }
  const Tensor& past = call.slots[block.past].tensor();
  const Tensor& made = call.slots[call.plan.tensors[block.tensor].value].tensor();
  return TensorAccess::storage(past) == TensorAccess::storage(made) ? &past : nullptr;
}

void preserve(const KernelCall& call, std::size_t output, const std::int64_t* starts, const std::int64_t* sizes) {
  if (const Tensor* past = past_in_place(call, output, starts != nullptr && sizes != nullptr)) {
    const std::size_t rank = past->shape().size();
    call.workspace.undo_log().save(*past, {starts, rank}, {sizes, rank}, call.workspace);
  }
}

tenon_status journal(const tenon_call* call, std::uint64_t output, std::uint64_t count, std::uint64_t run_bytes,
                     tenon_buffer** records, std::uint64_t* stamp, tenon_error* error) {
  return kit::guard(error, [&] {
    const KernelCall* running = KernelCall::of(call);
    const Tensor* past = running != nullptr ? past_in_place(*running, output, true) : nullptr;
    const UndoLog::Journal lent =
        past != nullptr ? running->workspace.undo_log().open_journal(*past, count, run_bytes, running->workspace)
                        : UndoLog::Journal();
    *records = lent.records;
    *stamp = lent.stamp;
  });
}

constexpr tenon_append_api append_table{
    .size = sizeof(tenon_append_api),
    .accept_capacity = PreparedKernel::accept_capacity,
    .extend = PreparedKernel::extend,
    .preserve =
        [](const tenon_call* call, std::uint64_t output, const std::int64_t* starts, const std::int64_t* sizes,
           tenon_error* error) {
          return kit::guard(error, [&] {
            if (const KernelCall* running = KernelCall::of(call)) {
              preserve(*running, output, starts, sizes);
            }
          });
        },
    .journal = journal,
};

}  // namespace

const tenon_append_api& append_extension() { return append_table; }
const tenon_strings_api& strings_extension() { return strings_table; }

const KernelCall* KernelCall::of(const tenon_call* call) { return call->api == &services ? &call_of(call) : nullptr; }

tenon_tensor abi_view(const PlannedTensor& tensor, void* data, tenon_buffer* buffer) {
  const bool has_rank = !tensor.partial_type || tensor.partial_type->shape;
  return {.size = sizeof(tenon_tensor),
          .dtype = static_cast<tenon_dtype>(tensor.dtype),
          .rank = has_rank ? std::ssize(tensor.shape) : TENON_UNKNOWN,
          .shape = tensor.shape.data(),
          .data = data != nullptr ? static_cast<std::byte*>(data) + tensor.offset : nullptr,
          .buffer = buffer,
          .offset = buffer != nullptr ? tensor.offset : 0,
          .layout = tensor.layout};
}

BareCall::BareCall() : tenon_call{sizeof(tenon_call), &bare_services} {}

KernelCall::KernelCall(Workspace& owner, const Schedule& running, const Plan& current, std::span<tenon_tensor> bound,
                       std::span<Value> values)
    : tenon_call{sizeof(tenon_call), &services},
      workspace(owner),
      schedule(running),
      plan(current),
      tensors(bound),
      slots(values) {}

}  // namespace tenon
