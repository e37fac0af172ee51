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
};

using Values = std::map<std::string, Value, std::less<>>;

/// The mutable side of running a Program: memory, streams and operator state. One thread at a time.
class TENON_API Context {
 public:
  Context(Context&&) noexcept;
  Context& operator=(Context&&) noexcept;
  ~Context();

  /// Returns every output.
  Values run(const Values& inputs);
  /// The same by position, in the order of Program::inputs and outputs. An input with a default may be
  /// nothing. An output that is nothing is filled in. One that is a tensor is written to, and must have
  /// the right type and shape; then a call with the same sizes as the last allocates nothing.
  void run(std::span<const Value> inputs, std::span<Value> outputs);

  /// Leaves this output on the device that computes it, ready to be fed to a later call.
  void keep_on_device(std::string_view output);
  /// Forgets operator state, and starts random operators again from the seed.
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

  /// Runs on a Context of the Program's own, so operator state does not carry over between calls.
  Values run(const Values& inputs) const;
  Context make_context() const;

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
  Program load_bytes(std::string_view model) const;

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
