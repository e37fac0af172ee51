#include "core/isolation/remote_region.hpp"

#include <algorithm>
#include <cstring>

#include "core/execute/kernel_call.hpp"
#include "core/loader/abi_tables.hpp"
#include "tenon/kit/tensor.hpp"

namespace tenon {
namespace {

Integers shape_of(const tenon_tensor& tensor) { return {tensor.shape, tensor.shape + tensor.rank}; }

std::size_t bytes_of(const tenon_tensor& tensor) {
  return byte_size(static_cast<DType>(tensor.dtype), checked_count(shape_of(tensor)));
}

/// Whether the app can give it a place before the kernel runs.
bool has_plain_elements(const tenon_tensor& tensor) {
  return tensor.dtype != TENON_STRING && kit::Tensor(&tensor).is_sized();
}

Tensor borrowed(const tenon_tensor& tensor) {
  const auto dtype = static_cast<DType>(tensor.dtype);
  return bytes_of(tensor) > 0 ? Tensor::borrow(dtype, shape_of(tensor), tensor.data) : Tensor(dtype, shape_of(tensor));
}

void copy_from_worker(const std::byte* elements, const tenon_tensor& target) {
  if (target.dtype == TENON_BOOL) {
    std::transform(elements, elements + bytes_of(target), static_cast<bool*>(target.data),
                   [](std::byte element) { return element != std::byte{0}; });
  } else {
    std::copy_n(elements, bytes_of(target), static_cast<std::byte*>(target.data));
  }
}

/// For an output that had no place. The host checks its shape against the rule, as it does for any kernel.
void deliver(const tenon_call& call, std::size_t position, const Tensor& result) {
  if (static_cast<tenon_dtype>(result.dtype()) != call.outputs[position]->dtype) {
    MessageReader::refuse("an output has the wrong element type");
  }
  call_plugin([&](tenon_error* error) {
    return call.api->size_output(&call, position, std::ssize(result.shape()), result.shape().data(), error);
  });
  const tenon_tensor& target = *call.outputs[position];
  if (result.dtype() != DType::string) {
    copy_from_worker(static_cast<const std::byte*>(result.data()), target);
    return;
  }
  for (std::int64_t index = 0; index < result.count(); ++index) {
    static_cast<tenon_string*>(target.data)[index] =
        KernelCall::of(&call)->workspace.text().store(result.string(index));
  }
}

std::uint64_t key_for(const tenon_call& call) {
  std::uint64_t key = 0;
  call_plugin([&](tenon_error* error) { return call.api->random_key(&call, &key, error); });
  return key;
}

/// A stateful operator's context state. It may hold pointers, so it means something to one process only.
class StateInContext {
 public:
  explicit StateInContext(const tenon_call& call) : call_(call) {}

  std::string read(const Connection& connection) const {
    const Header header = *with_room_for(0);
    if (header.connection != 0 && header.connection != connection.serial()) {
      failed("its state was lost with the worker process that had it; reset the Context or the OperatorState");
    }
    return {reinterpret_cast<const char*>(with_room_for(header.bytes) + 1), header.bytes};
  }

  void write(const Connection& connection, std::string_view state) const {
    Header* header = with_room_for(state.size());
    *header = {connection.serial(), state.size()};
    std::ranges::copy(state, reinterpret_cast<char*>(header + 1));
  }

 private:
  struct Header {
    std::uint64_t connection;
    std::size_t bytes;
  };

  Header* with_room_for(std::size_t bytes) const {
    void* memory = nullptr;
    call_plugin(
        [&](tenon_error* error) { return call_.api->context_state(&call_, sizeof(Header) + bytes, &memory, error); });
    return static_cast<Header*>(memory);
  }

  const tenon_call& call_;
};

/// Gives an operand the next place in the channel's memory, if it can have one.
protocol::Call::Operand lay_out(const tenon_tensor& tensor, std::size_t& end) {
  constexpr std::size_t alignment = 64;
  if (!has_plain_elements(tensor)) {
    return {};
  }
  const std::size_t offset = std::exchange(end, end + (bytes_of(tensor) + alignment - 1) / alignment * alignment);
  return {shape_of(tensor), offset};
}

std::vector<std::size_t> present_outputs(const Node& node) {
  std::vector<std::size_t> positions;
  for (std::size_t position = 0; position < node.outputs.size(); ++position) {
    if (node.outputs[position] != no_value) {
      positions.push_back(position);
    }
  }
  return positions;
}

}  // namespace

struct RemoteRegion::Loaded {
  std::weak_ptr<Connection> connection;
  std::uint64_t number = 0;
  std::vector<SharedWeights::Block> weights;
};

RemoteRegion::RemoteRegion(IsolatedBackend& isolated, const Node& node, Graph graph,
                           std::vector<std::size_t> input_positions)
    : isolated_(isolated),
      node_(node),
      graph_(std::move(graph)),
      input_positions_(std::move(input_positions)),
      symbol_count_(symbols_around(graph_).count),
      has_effects_(has_effects(node)) {}

RemoteRegion::~RemoteRegion() {
  ErrorSink ignored;
  kit::guard(&ignored, [&] {
    if (const std::shared_ptr<Connection> connection = loaded_ ? loaded_->connection.lock() : nullptr) {
      connection->tell(protocol::Kind::unload, MessageWriter()(loaded_->number));
    }
  });
}

std::uint64_t RemoteRegion::load(const std::shared_ptr<Connection>& connection, const Watch* watch) {
  const auto known_number = [&]() -> std::optional<std::uint64_t> {
    const std::shared_ptr<const Loaded> known = (BriefLock(this), loaded_);
    return known && known->connection.lock() == connection ? std::optional(known->number) : std::nullopt;
  };
  if (const std::optional<std::uint64_t> number = known_number()) {
    return *number;
  }
  const CancellableLock loading(is_loading_, watch);
  if (const std::optional<std::uint64_t> number = known_number()) {
    return *number;
  }
  MessageWriter request(&connection->weights());
  request(graph_, node_.fused != nullptr);
  const auto number = connection->ask(protocol::Kind::load, request, watch).next<std::uint64_t>();
  auto fresh = std::make_shared<const Loaded>(connection, number, request.blocks());
  const BriefLock lock(this);
  loaded_.swap(fresh);
  return number;
}

bool RemoteRegion::falls_back(const WorkerFault& fault) {
  const bool has_crashed = fault.cause == protocol::Cause::crash;
  // Another backend could not take over an operator's state.
  if (!isolated_.backend->is_optional || has_effects_ ||
      !(has_crashed || fault.cause == protocol::Cause::device_full)) {
    return false;
  }
  (has_crashed ? isolated_.worker.run_crashes : shortages_).note_failure();
  log_fallback(*isolated_.backend, fault, isolated_.worker.platform().host);
  return true;
}

const Region& RemoteRegion::stand_in() {
  const Platform& platform = isolated_.worker.platform();
  return *stand_in_.obtain(true, [&] {
    // Without the isolated backends that are listed earlier, so that two cannot hand a call back and forth.
    const PlacementPolicy* policy = &platform.policy;
    for (const Backend* backend : platform.policy.backends()) {
      if (backend->proxy != nullptr) {
        policy = &platform.policy_without(*policy, *backend);
      }
      if (backend == isolated_.backend) {
        break;
      }
    }
    return std::make_shared<const Region>(platform, *policy, graph_);
  });
}

bool RemoteRegion::leaves_worker_resting() {
  if (has_effects_ || !(isolated_.worker.run_crashes.is_resting() || shortages_.is_resting())) {
    return false;
  }
  try {
    stand_in();
    return true;
  } catch (const Error& fault) {
    if (fault.status() != Status::unsupported) {
      throw;
    }
    return false;
  }
}

void RemoteRegion::create() {
  if (leaves_worker_resting()) {
    return;  // The first run after the rest loads it.
  }
  const auto watch = std::shared_ptr(thread_watch());
  try {
    isolated_.worker.with_connection(watch.get(), [&](const auto& connection) { load(connection, watch.get()); });
  } catch (const WorkerFault& fault) {
    if (!falls_back(fault)) {
      throw;
    }
  }
}

/// Preparing is left to the first run, which saves a message for each new size. But the stand-in cannot take a node
/// with effects, so for that the core has to learn of a refusal now.
void RemoteRegion::prepare(const tenon_node& node, Bindings bindings) {
  if (!has_effects_ && isolated_.worker.platform().compile_cache.is_ahead_of_time == 0) {
    return;
  }
  protocol::Call request{.bindings = {bindings.begin(), bindings.end()}};
  for (const std::size_t position : input_positions_) {
    request.inputs.push_back({shape_of(*node.inputs[position])});
  }
  const auto watch = std::shared_ptr(thread_watch());
  isolated_.worker.with_connection(watch.get(), [&](const std::shared_ptr<Connection>& connection) {
    request.region = load(connection, watch.get());
    isolated_.worker.compiled_count =
        connection->ask(protocol::Kind::prepare, MessageWriter()(request), watch.get()).next<std::size_t>();
  });
}

void RemoteRegion::run(const tenon_call& call, Bindings bindings) {
  const Watch* watch = KernelCall::of(&call)->workspace.watch();
  std::optional<Error> refusal;
  if (!leaves_worker_resting()) {
    try {
      isolated_.worker.with_connection(watch, [&](const auto& live) { run_in_worker(call, bindings, watch, live); });
      return;
    } catch (const WorkerFault& fault) {
      if ((fault.cause != protocol::Cause::declined || has_effects_) && !falls_back(fault)) {
        throw;
      }
      refusal = fault;
    }
  }
  try {
    run_in_app(call, bindings, watch);
  } catch (const Error& fault) {
    if (!refusal || fault.status() != Status::unsupported) {
      throw;
    }
    throw Error(refusal->status(), fmt::format("{}; on the next backends: {}", refusal->what(), fault.what()));
  }
}

void RemoteRegion::run_in_worker(const tenon_call& call, Bindings bindings, const Watch* watch,
                                 const std::shared_ptr<Connection>& connection) {
  protocol::Call request{load(connection, watch), {bindings.begin(), bindings.end()}};
  if (has_effects_ && node_.definition->is_stateful) {
    request.state = StateInContext(call).read(*connection);
  }
  for (const std::size_t position : input_positions_) {
    const tenon_tensor& input = *call.inputs[position];
    if (!request.inputs.emplace_back(lay_out(input, request.bytes)).offset) {
      request.inputs.back().strings = Constant::copy_of(DType::string, shape_of(input), input.data);
    }
  }
  const std::vector<std::size_t> output_positions = present_outputs(node_);
  for (const std::size_t position : output_positions) {
    request.outputs.push_back(lay_out(*call.outputs[position], request.bytes));
  }

  Connection::Channel channel(*connection, watch);
  std::byte* memory = channel.tensor_memory(request.bytes);
  for (std::size_t index = 0; index < input_positions_.size(); ++index) {
    if (const tenon_tensor& input = *call.inputs[input_positions_[index]]; request.inputs[index].offset) {
      std::copy_n(static_cast<const std::byte*>(input.data), bytes_of(input), memory + *request.inputs[index].offset);
    }
  }
  const auto results = channel.ask(protocol::Kind::run, MessageWriter()(request), [&] { return key_for(call); })
                           .next<protocol::Results>();

  auto result = results.outputs.begin();
  for (std::size_t index = 0; index < output_positions.size(); ++index) {
    if (const std::optional<std::size_t> offset = request.outputs[index].offset) {
      copy_from_worker(memory + *offset, *call.outputs[output_positions[index]]);
    } else if (result != results.outputs.end() && *result) {
      deliver(call, output_positions[index], TensorAccess::of(*result++));
    } else {
      MessageReader::refuse("an output is missing");
    }
  }
  for (std::size_t position = 0; has_effects_ && position < node_.inputs.size(); ++position) {
    if (node_.inputs[position] != no_value && node_.definition->signature.input(position)->is_mutated) {
      const auto is_same_value = [&](std::size_t sent) { return node_.inputs[sent] == node_.inputs[position]; };
      const auto& sent =
          request.inputs[std::ranges::find_if(input_positions_, is_same_value) - input_positions_.begin()];
      if (!sent.offset) {
        unsupported("an isolated backend cannot write to an input of strings");
      }
      copy_from_worker(memory + *sent.offset, *call.inputs[position]);
    }
  }
  if (request.state) {
    StateInContext(call).write(*connection, results.state);
  }
}

void RemoteRegion::run_in_app(const tenon_call& call, Bindings bindings, const Watch* watch) {
  std::vector<Value> inputs;
  inputs.reserve(input_positions_.size());
  for (const std::size_t position : input_positions_) {
    inputs.emplace_back(borrowed(*call.inputs[position]));
  }
  const std::vector<std::size_t> output_positions = present_outputs(node_);
  std::vector<Value> outputs;
  outputs.reserve(output_positions.size());
  for (const std::size_t position : output_positions) {
    outputs.push_back(has_plain_elements(*call.outputs[position]) ? borrowed(*call.outputs[position]) : Value());
  }
  // Observers see the region as one step, wherever it runs.
  Watch stops;
  stops.signals = watch != nullptr ? watch->signals : stops.signals;
  stand_in().run(bindings, inputs, outputs, &stops, !node_.fused && node_.definition->is_random ? key_for(call) : 0);
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    if (!has_plain_elements(*call.outputs[output_positions[index]])) {
      deliver(call, output_positions[index], outputs[index].tensor());
    }
  }
}

}  // namespace tenon
