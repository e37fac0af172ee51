// Calling operators one at a time. A wrong call throws where it is made; a kernel's fault waits in its outputs.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "tenon/array.hpp"

namespace tenon {

class AttributeValue;

namespace detail {
using HeldAttribute = std::variant<std::int64_t, float, std::string, Tensor, std::vector<std::int64_t>,
                                   std::vector<float>, std::vector<std::string>>;
inline const HeldAttribute& held(const AttributeValue& value);
}  // namespace detail

/// An integer will do where the operator takes a float, and a DType where it takes a type's number.
class AttributeValue {
 public:
  AttributeValue(std::integral auto value) : held_(static_cast<std::int64_t>(value)) {}
  AttributeValue(std::floating_point auto value) : held_(static_cast<float>(value)) {}
  AttributeValue(DType value) : held_(static_cast<std::int64_t>(value)) {}
  AttributeValue(const char* value) : held_(std::string(value)) {}
  AttributeValue(std::string value) : held_(std::move(value)) {}
  AttributeValue(Tensor value) : held_(std::move(value)) {}
  AttributeValue(std::initializer_list<std::int64_t> values) : held_(std::vector(values)) {}
  AttributeValue(std::vector<std::int64_t> values) : held_(std::move(values)) {}
  AttributeValue(std::vector<float> values) : held_(std::move(values)) {}
  AttributeValue(std::vector<std::string> values) : held_(std::move(values)) {}

 private:
  friend const detail::HeldAttribute& detail::held(const AttributeValue& value);

  detail::HeldAttribute held_;
};

inline const detail::HeldAttribute& detail::held(const AttributeValue& value) { return value.held_; }

using NamedAttributes = std::map<std::string, AttributeValue, std::less<>>;

/// The inputs of a call, in the operator's order. An omitted one is Array().
/// It owns nothing, so it is for parameters only.
class Inputs : public std::span<const Array> {
 public:
  using span::span;
  Inputs(std::span<const Array> arrays) : span(arrays) {}
  Inputs(std::initializer_list<Array> arrays) : span(arrays.begin(), arrays.size()) {}
};

enum class Write : std::uint8_t {
  skip,        ///< Nobody wants this output. Its array, if there is one, stays as it is.
  overwrite,   ///< Into the array, or into a new one if there is none.
  in_place,    ///< Into the array, which is also one of the inputs.
  accumulate,  ///< Added to the array.
};

/// An array that is given must have the type and the shape of the result.
struct Output {
  Array array;
  Write mode = Write::overwrite;
};

/// What a stateful operator keeps from call to call. Copies share it, and its calls run in the order made.
class TENON_API OperatorState {
 public:
  OperatorState();

 private:
  friend detail::ArrayAccess;
  std::shared_ptr<detail::KeptState> kept_;
};

struct CallOptions {
  /// Where to run if there is no input and no given output. Otherwise it must be theirs.
  std::optional<Device> device;
  /// Without one, every call starts afresh.
  std::optional<OperatorState> state;
  /// The opset, or the version of a plugin's domain. 0 is opset 27, in later releases too, or a plugin's newest.
  std::int64_t version = 0;
};

/// Calls an operator for its first output. `op` is a name such as "Conv", which may have its domain in front, as in
/// "example.bcq.BCQGather", and must if two domains have the name.
TENON_API Array call(std::string_view op, Inputs inputs, const NamedAttributes& attributes = {},
                     const CallOptions& options = {});
/// Calls it for several, and fills in the arrays that it makes. Optional outputs past the last are left out.
TENON_API void call_into(std::span<Output> outputs, std::string_view op, Inputs inputs,
                         const NamedAttributes& attributes = {}, const CallOptions& options = {});
/// Calls it for this many new arrays; 0 asks for as many as the operator must give.
TENON_API std::vector<Array> call_for(std::size_t output_count, std::string_view op, Inputs inputs,
                                      const NamedAttributes& attributes = {}, const CallOptions& options = {});

/// Queues a run of a Program of the arrays' runtime. Inputs and outputs are by position, and all on one device.
TENON_API std::vector<Array> call(const Program& program, Inputs inputs, const CallOptions& options = {});
TENON_API void call_into(std::span<Output> outputs, const Program& program, Inputs inputs,
                         const CallOptions& options = {});

/// Queues a copy into an array of the same type and shape, on any device.
TENON_API void assign(const Array& target, const Array& source);

/// The operators that the runtime can call, each with its domain in front unless it is a standard one.
TENON_API std::vector<std::string> operator_names(const Runtime& runtime = default_runtime());

/// While it lives, this thread's calls get `training_mode`, as an attribute or an input, unless they give it.
class TENON_API Training {
 public:
  explicit Training(bool is_on = true);
  Training(const Training&) = delete;
  Training& operator=(const Training&) = delete;
  ~Training();

 private:
  bool previous_;
};

/// While it lives, every `size` calls that this thread queues are merged into one task. A wait starts it early.
class TENON_API Bulk {
 public:
  explicit Bulk(std::size_t size = 16);
  Bulk(const Bulk&) = delete;
  Bulk& operator=(const Bulk&) = delete;
  ~Bulk();

 private:
  std::size_t previous_;
};

}  // namespace tenon
