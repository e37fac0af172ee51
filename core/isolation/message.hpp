// The encoding of messages between a runtime and its worker. Both are of one build, so it has no versions.
//
// A struct travels as the members that its overload of `fields` lists.
#pragma once

#include <concepts>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <functional>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include "core/isolation/shared_weights.hpp"
#include "core/ops/registry.hpp"

namespace tenon {

/// The type, const or not.
template <typename T, typename Type>
concept Is = std::same_as<std::remove_const_t<T>, Type>;

template <typename T>
concept Scalar = std::is_arithmetic_v<T> || std::is_enum_v<T>;

class MessageWriter {
 public:
  /// With `weights`, large constants go there, and stay for as long as their `blocks` are held.
  explicit MessageWriter(SharedWeights* weights = nullptr) : weights_(weights) {}

  template <typename... Parts>
  MessageWriter& operator()(const Parts&... parts) {
    (write(parts), ...);
    return *this;
  }

  const std::string& bytes() const { return bytes_; }
  const std::vector<SharedWeights::Block>& blocks() const { return blocks_; }

 private:
  template <typename T>
  void write(const T& value) {
    if constexpr (Scalar<T>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      write(value.size());
      bytes_ += value;
    } else if constexpr (requires { value.has_value(); }) {
      value ? (*this)(true, *value) : (*this)(false);
    } else if constexpr (requires { value.second; }) {
      (*this)(value.first, value.second);
    } else if constexpr (std::ranges::range<T>) {
      write(static_cast<std::size_t>(std::ranges::distance(value)));
      for (const auto& element : value) {
        write(element);
      }
    } else {
      std::apply(std::ref(*this), fields(value));
    }
  }
  void write(const std::filesystem::path& path) { write(path.native()); }
  void write(const Dim& size);
  void write(const ConstantPtr& constant);
  void write(const Attribute& attribute);
  void write(const Definition* definition);

  std::string bytes_;
  SharedWeights* weights_;
  std::vector<SharedWeights::Block> blocks_;
};

/// It takes nothing on trust: whatever the bytes are, it gives sound values or throws an Error.
class MessageReader {
 public:
  explicit MessageReader(std::string bytes) : bytes_(std::move(bytes)) {}

  template <typename... Parts>
  void operator()(Parts&... parts) {
    (read(parts), ...);
  }
  template <typename T>
  T next() {
    T value{};  // NOLINT(bugprone-invalid-enum-default-initialization): it is read at once.
    read(value);
    return value;
  }

  [[noreturn]] static void refuse(std::string_view what);

  /// What a message may refer to. One that refers to anything else is refused.
  const OpRegistry* operators = nullptr;
  MappedWeights* weights = nullptr;
  std::function<Dim(const Symbol&)> symbols;

 private:
  template <typename T>
  void read(T& value) {
    if constexpr (Scalar<T>) {
      take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    } else if constexpr (requires { value.has_value(); }) {
      if (next<bool>()) {
        read(value.emplace());
      }
    } else if constexpr (requires { typename T::mapped_type; }) {
      for (auto left = next<std::size_t>(); left > 0; --left) {
        read(value[next<typename T::key_type>()]);
      }
    } else if constexpr (std::ranges::range<T>) {
      // Each element takes bytes, so a count that is too large ends with the message.
      value.clear();
      for (auto left = next<std::size_t>(); left > 0; --left) {
        read(value.emplace_back());
      }
    } else {
      std::apply(std::ref(*this), fields(value));
    }
  }
  void read(bool& flag) { flag = next<std::uint8_t>() != 0; }
  void read(std::string& text) { text = take(next<std::size_t>()); }
  void read(std::filesystem::path& path) { path = next<std::string>(); }
  void read(DType& dtype);
  void read(Dim& size) { size = read_size(0); }
  void read(ConstantPtr& constant);
  void read(Attributes& attributes);
  void read(const Definition*& definition);

  std::string_view take(std::size_t count);
  Dim read_size(int depth);
  Dim read_factor(int depth);
  Attribute read_attribute();

  std::string bytes_;
  std::size_t position_ = 0;
};

auto fields(Is<Symbol> auto& symbol) {
  return std::tie(symbol.id, symbol.name, symbol.range.low, symbol.range.high, symbol.may_be_placeholder);
}

auto fields(Is<Comparison> auto& comparison) {
  return std::tie(comparison.left, comparison.relation, comparison.right);
}

auto fields(Is<Requirement> auto& requirement) {
  return std::tie(requirement.condition.alternatives, requirement.text, requirement.sizes);
}

auto fields(Is<Fact> auto& fact) { return std::tie(fact.name, fact.values, fact.is_list); }

/// Only tensors cross.
auto fields(Is<ValueType> auto& type) { return std::tie(type.dtype, type.shape, type.contents, type.constant); }

auto fields(Is<GraphValue> auto& value) { return std::tie(value.name, value.type, value.defining_axes); }

/// A body stays behind, since a composite can be decomposed again.
auto fields(Is<Node> auto& node) {
  return std::tie(node.name, node.domain, node.op, node.opset, node.inputs, node.outputs, node.attributes,
                  node.definition, node.revision, node.facts, node.is_open, node.origins);
}

auto fields(Is<Graph> auto& graph) { return std::tie(graph.values, graph.nodes, graph.inputs, graph.outputs); }

}  // namespace tenon
