// Loading and running models. Every fault is a tenon::Error.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenon/config.hpp"
#include "tenon/detail/library.hpp"
#include "tenon/load_options.hpp"
#include "tenon/map.hpp"
#include "tenon/metadata.hpp"
#include "tenon/tensor.hpp"

namespace tenon {

/// What inference knows about one size.
struct SizeInfo {
  std::optional<std::int64_t> number;
  /// In Python, over the names of the inputs' dimensions; empty if the size is unknown.
  std::string expression;
};

/// An input or output of a model.
struct ValueInfo {
  std::string name;
  DType dtype = DType::none;
  std::optional<std::vector<SizeInfo>> shape;  ///< No value if the rank is unknown.
  bool is_sequence = false;
  bool is_optional = false;
  bool has_default = false;  ///< An input that need not be fed.
  /// Set for a map, or with `is_sequence` for a sequence of maps. Their values are of `dtype`, and have no shape.
  DType key_dtype = DType::none;
  /// As the file states it, right or wrong. Each `expression` is the file's own label.
  std::optional<std::vector<SizeInfo>> declared_shape;
};

using Values = std::map<std::string, Value, std::less<>>;
/// From the name of an output to that of the input which it becomes in the next call.
using Carry = std::map<std::string, std::string, std::less<>>;

/// The mutable side of running a Program: memory, streams and operator state. One thread at a time.
class TENON_API Context {
 public:
  Context(Context&&) noexcept;
  Context& operator=(Context&&) noexcept;
  ~Context();

  /// Returns every output that is not carried.
  Values run(const Values& inputs);
  /// The same by position, in the order of Program::inputs and outputs. An input with a default may be
  /// nothing. An output that is nothing is filled in. One that is a tensor is written to, and must have
  /// the right type and shape; then a call with the same sizes as the last allocates nothing.
  void run(std::span<const Value> inputs, std::span<Value> outputs);

  /// These compute only what the chosen outputs need. An input that only the others need is ignored, fed or not.
  Values run(const Values& inputs, const std::vector<std::string>& outputs);
  /// The keys of `outputs` choose. Their values are filled in or written to, as in a run by position.
  void run_into(const Values& inputs, Values& outputs);
  /// By position, with a flag for every output. One that is not chosen becomes nothing.
  void run(std::span<const Value> inputs, std::span<Value> outputs, const std::vector<bool>& is_chosen);

  /// Leaves this output on the device that computes it, ready to be fed to a later call.
  void keep_on_device(std::string_view output);
  /// Copies, in host memory, of what the carried inputs now hold. Feeding them brings any Context to this state.
  Values carried() const;
  /// Of one input; nothing if it has no value yet.
  Value carried(std::string_view input) const;
  /// Forgets carried values and operator state, and starts random operators again from the seed.
  void reset();

 private:
  friend class Program;
  friend detail::RuntimeAccess;
  struct TENON_INTERNAL State;
  TENON_INTERNAL explicit Context(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

/// A compiled model. It is immutable, cheap to copy, and safe to share between threads.
class TENON_API Program {
 public:
  const std::vector<ValueInfo>& inputs() const;
  const std::vector<ValueInfo>& outputs() const;
  /// These throw an Error that suggests a near name.
  std::size_t input_position(std::string_view name) const;
  std::size_t output_position(std::string_view name) const;
  /// A copy of an input's default. Throws if it has none.
  Tensor default_value(std::string_view input) const;
  const Metadata& metadata() const;

  /// These run on a Context of the Program's own, so operator state does not carry over between calls.
  Values run(const Values& inputs) const;
  Values run(const Values& inputs, const std::vector<std::string>& outputs) const;
  void run_into(const Values& inputs, Values& outputs) const;
  Context make_context() const;
  /// A Context that keeps these outputs, where they are made, and feeds them to its next call. Feeding such an input
  /// starts it afresh, and a call that fails changes none. Where the model appends to one, that is done in place.
  Context make_context(const Carry& carry) const;

 private:
  friend class Context;
  friend class Runtime;
  friend detail::RuntimeAccess;
  struct TENON_INTERNAL State;
  explicit Program(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

/// Started backends, loaded plugins and a thread pool. Its Programs keep it alive.
class TENON_API Runtime {
 public:
  explicit Runtime(Config config = {});

  /// The Program has its own copy of the model's files, unless the config sets `map_model_files`.
  Program load(const std::filesystem::path& model) const;
  Program load(const std::filesystem::path& model, const LoadOptions& options) const;
  Program load_bytes(std::string_view model) const;
  Program load_bytes(std::string_view model, const LoadOptions& options) const;

 private:
  friend detail::RuntimeAccess;
  struct TENON_INTERNAL State;
  Runtime(std::in_place_t /*tag*/, std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

/// These free what is kept only to make the next call faster: arenas, pooled buffers and plans.
TENON_API void trim_memory(Context& context);
TENON_API void trim_memory(const Program& program);
/// Of the runtime's eager calls, after waiting for them.
TENON_API void trim_memory(const Runtime& runtime);

}  // namespace tenon
