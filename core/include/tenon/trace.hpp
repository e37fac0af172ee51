// Graphs from calls: deferring them, tracing them into a Program, and saving a Program as ONNX.
#pragma once

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tenon/array.hpp"

namespace tenon {

/// While it lives, this thread's calls are checked and give arrays of the right type and shape, but compute nothing.
/// Reading such an array, or using it outside the mode, computes what it follows from and no more.
class TENON_API Deferred {
 public:
  explicit Deferred(bool is_on = true);
  Deferred(const Deferred&) = delete;
  Deferred& operator=(const Deferred&) = delete;
  ~Deferred();

 private:
  bool previous_;
};

/// Whether nothing has asked for the array's elements yet. The arrays of a trace stay so for good.
TENON_API bool is_deferred(const Array& array);

class TraceSize;

namespace detail {
struct HeldSize {
  std::int64_t number = 0;
  std::optional<std::string> name;
};
inline const HeldSize& held(const TraceSize& size);
}  // namespace detail

/// A size of a trace's input: a number, or a name such as "batch" for one that each run chooses.
class TraceSize {
 public:
  TraceSize(std::integral auto number) : held_{static_cast<std::int64_t>(number), std::nullopt} {}
  TraceSize(const char* name) : held_{0, name} {}
  TraceSize(std::string name) : held_{0, std::move(name)} {}

 private:
  friend const detail::HeldSize& detail::held(const TraceSize& size);

  detail::HeldSize held_;
};

inline const detail::HeldSize& detail::held(const TraceSize& size) { return size.held_; }

/// Until it is finished or dies, this thread's calls are recorded as a graph instead of being run. Arrays from
/// outside become weights, with the elements that they have when the trace first uses them.
///
/// Asking an array of a trace for its elements, or for a `shape` that is not all numbers, is an error: the Shape
/// operator gives sizes as an array. A trace is used, and ends, on the thread that made it.
class TENON_API Trace {
 public:
  /// The inputs count as being on this device, and the Program belongs to its runtime.
  explicit Trace(const Device& device = {});
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace();

  /// Adds the Program's next input. Sizes of one name are equal.
  Array input(std::string name, DType dtype, const std::vector<TraceSize>& shape);
  /// Names an array from outside, or one that the trace has made, for messages and for the saved file.
  void name(std::string name, const Array& array);
  /// Ends the trace, and compiles what the outputs follow from as any model is compiled.
  Program finish(const std::vector<std::pair<std::string, Array>>& outputs);

 private:
  struct TENON_INTERNAL State;

  std::unique_ptr<State> state_;
};

struct SaveOptions {
  /// Puts the weights in a second file, named like the first with ".data" added. Past 2 GB they go there anyway.
  bool external_data = false;
  /// Writes a plugin's operator as its decomposition, if it has one, for a runtime that lacks the plugin.
  bool decompose_plugins = false;
};

/// Writes any Program as an ONNX model. A file that exists is replaced whole, or stays as it was.
TENON_API void save_onnx(const Program& program, const std::filesystem::path& file, const SaveOptions& options = {});
/// The same model in memory, for Runtime::load_bytes. It must fit in protobuf's 2 GB.
TENON_API std::string onnx_bytes(const Program& program);

}  // namespace tenon
