// What a runtime and its worker say to each other.
//
// The worker starts with a control socket, which carries only descriptors: first its CrashReport and the weights, then
// for each *channel* a socket and shared memory. A channel carries one request at a time, and has a thread in the
// worker.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/isolation/message.hpp"
#include "core/os/socket.hpp"
#include "tenon/config.hpp"

namespace tenon::protocol {

enum class Kind : std::uint32_t {
  // Requests, each with what follows it and what the `done` that answers it holds.
  open,       ///< Launch → Identity
  start,      ///< Nothing → Abilities
  infer,      ///< Graph of one node → Inferred
  decompose,  ///< Graph of one node → Decomposed
  supports,   ///< Graph of one node → the reason why not, if there is one
  survey,     ///< Graph → sets of its nodes that the backend would run as one
  load,       ///< Graph, and whether other backends may help → the region's number
  prepare,    ///< Call → how many blobs the worker has compiled so far
  run,        ///< Call → Results
  unload,     ///< The region's number → nothing
  stop,       ///< Nothing → nothing

  done,
  fault,  ///< Status, Cause and text
  // While it serves a request, the worker may send these.
  log,       ///< LogLevel and text
  draw_key,  ///< The app answers with a `done` that holds a random key.
};

/// Why a request failed.
enum class Cause : std::uint8_t {
  error,
  /// No kernel took the sizes, and none has run.
  declined,
  device_full,
  // The app finds these two by itself.
  crash,
  /// The worker died through no fault of this request.
  bystander,
};

struct Message {
  Kind kind;
  MessageReader body;
};

bool send(const Socket& socket, Kind kind, const MessageWriter& body, const Socket::KeepWaiting& keep_waiting = {});
/// Nothing if the other end has closed, or on giving up.
std::optional<Message> receive(const Socket& socket, const Socket::KeepWaiting& keep_waiting = {});

/// What the worker's last moments leave in shared memory.
struct CrashReport {
  std::atomic<int> signal;
  /// Whether it happened on a channel's thread.
  std::atomic<std::uint8_t> has_culprit;
};

/// The start of a channel's shared memory.
struct ChannelState {
  std::atomic<std::uint8_t> has_begun;
  std::atomic<std::uint8_t> should_stop;
  std::atomic<std::uint8_t> is_culprit;
  /// The node whose kernel is being called, or empty. They may lack the last zero.
  std::array<char, 256> node;
  std::array<char, 128> op;
};

/// Where the tensors follow it.
inline constexpr std::size_t tensors_offset = SharedMemory::granule;

struct Launch {
  /// The worker's own, whose first backend is the isolated one.
  Config config;
  std::filesystem::path working_directory;
  bool only_compiles = false;
};

struct Identity {
  std::string name;
  std::string version;
  std::string description;
  std::filesystem::path file;
  /// The release of Tenon that the worker is from.
  std::string release;

  bool operator==(const Identity&) const = default;
};

struct KernelName {
  std::string domain;
  std::string op;
  std::int64_t revision = 0;

  bool operator==(const KernelName&) const = default;
};

struct AttributeName {
  std::string name;
  tenon_attribute_kind kind = TENON_ATTRIBUTE_NONE;
  bool is_required = false;
};

/// A Definition, less its code.
struct Schema {
  std::string domain;
  std::string name;
  std::int64_t since_version = 0;
  std::string form;
  std::string signature;
  std::vector<AttributeName> attributes;
  Attributes defaults;
  bool has_rule = false;
  bool has_decomposition = false;
  bool is_data_dependent = false;
  bool is_random = false;
  bool is_stateful = false;
};

struct Abilities {
  std::string device_kind;
  std::vector<KernelName> kernels;
  std::vector<Schema> operators;
  /// Those whose operators the worker knows.
  std::vector<std::string> plugins;
};

struct Inferred {
  struct Output {
    DType dtype = DType::none;
    std::optional<Shape> shape;
  };

  /// A symbol that the inputs lack is a size that the rule cannot give.
  std::vector<Output> outputs;
  std::vector<Requirement> requirements;
  bool cannot_tell = false;
};

/// The calls that a decomposition made of its Builder. Each adds values, which are numbered on from the graph's own.
struct Decomposed {
  struct Step {
    /// If it is set, nothing else is.
    ConstantPtr constant;
    std::string domain;
    std::string op;
    std::int64_t opset = 0;
    std::vector<ValueId> inputs;
    Attributes attributes;
    std::size_t output_count = 0;
  };

  std::vector<Step> steps;
  std::vector<ValueId> results;
  bool cannot_tell = false;
};

struct Call {
  struct Operand {
    Integers shape;
    /// From `tensors_offset`. Strings have none, nor has an output that its kernel sizes.
    std::optional<std::size_t> offset;
    ConstantPtr strings;
  };

  std::uint64_t region = 0;
  Integers bindings;
  /// How much of the channel's memory the offsets cover.
  std::size_t bytes = 0;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  /// The context state of a stateful operator.
  std::optional<std::string> state;
};

/// The app chose where the outputs lie, so no offset comes back.
struct Results {
  /// Those that had no offset, in order.
  std::vector<ConstantPtr> outputs;
  std::string state;
};

auto fields(Is<Launch> auto& launch) {
  auto& config = launch.config;
  auto& limits = config.limits;
  return std::tie(config.backends, config.plugins, config.plugin_path, config.threads, config.flush_denormals,
                  config.log_level, config.backend_settings, config.disabled_passes, config.plan_cache_size,
                  config.compile_cache, limits.rank, limits.nesting, limits.nodes, limits.expression_size,
                  limits.folded_bytes, limits.memory_bytes, launch.working_directory, launch.only_compiles);
}

auto fields(Is<Identity> auto& plugin) {
  return std::tie(plugin.release, plugin.name, plugin.version, plugin.description, plugin.file);
}

auto fields(Is<KernelName> auto& kernel) { return std::tie(kernel.domain, kernel.op, kernel.revision); }

auto fields(Is<AttributeName> auto& attribute) {
  return std::tie(attribute.name, attribute.kind, attribute.is_required);
}

auto fields(Is<Schema> auto& schema) {
  return std::tie(schema.domain, schema.name, schema.since_version, schema.form, schema.signature, schema.attributes,
                  schema.defaults, schema.has_rule, schema.has_decomposition, schema.is_data_dependent,
                  schema.is_random, schema.is_stateful);
}

auto fields(Is<Abilities> auto& backend) {
  return std::tie(backend.device_kind, backend.kernels, backend.operators, backend.plugins);
}

auto fields(Is<Inferred::Output> auto& output) { return std::tie(output.dtype, output.shape); }

auto fields(Is<Inferred> auto& result) { return std::tie(result.outputs, result.requirements, result.cannot_tell); }

auto fields(Is<Decomposed::Step> auto& step) {
  return std::tie(step.constant, step.domain, step.op, step.opset, step.inputs, step.attributes, step.output_count);
}

auto fields(Is<Decomposed> auto& parts) { return std::tie(parts.steps, parts.results, parts.cannot_tell); }

auto fields(Is<Call::Operand> auto& operand) { return std::tie(operand.shape, operand.offset, operand.strings); }

auto fields(Is<Call> auto& call) {
  return std::tie(call.region, call.bindings, call.bytes, call.inputs, call.outputs, call.state);
}

auto fields(Is<Results> auto& results) { return std::tie(results.outputs, results.state); }

}  // namespace tenon::protocol
