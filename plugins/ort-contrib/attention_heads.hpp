// What the attention operators share: splitting and merging heads, and the attributes num_heads and scale.
#pragma once

#include "graph_building.hpp"
#include "operators.hpp"

namespace tenon::ort_contrib {

inline std::int64_t head_count(kit::Node node, const char* name) {
  const std::int64_t count = node.integer(name);
  if (count < 1 || count > (std::int64_t{1} << 30)) {
    kit::invalid(name, " must be from 1 to 2^30, got ", count);
  }
  return count;
}

/// [batch, length, heads * size] as [batch, heads, length, size]. A value of rank 4 is that already.
inline kit::Tensor split_heads(const kit::Builder& builder, kit::Tensor value, std::int64_t heads) {
  if (known_rank("a query, key or value", value) == 4) {
    return value;
  }
  const kit::Tensor count = builder.integers({heads});
  const kit::Tensor size = builder.op("Div", {builder.op("Shape", {value}, {{"start", 2}}), count});
  const kit::Tensor shape =
      builder.op("Concat", {builder.op("Shape", {value}, {{"end", 2}}), count, size}, {{"axis", 0}});
  const kit::Tensor split = builder.op("Reshape", {value, shape}, {{"allowzero", 1}});
  return builder.op("Transpose", {split}, {{"perm", Integers{0, 2, 1, 3}}});
}

inline kit::Tensor merge_heads(const kit::Builder& builder, kit::Tensor value) {
  const kit::Tensor shape = builder.op("Shape", {value});
  const auto sizes = [&](const Integers& axes) { return builder.op("Gather", {shape, builder.integers(axes)}); };
  const kit::Tensor merged =
      builder.op("Concat", {sizes({0, 2}), builder.op("Mul", {sizes({1}), sizes({3})})}, {{"axis", 0}});
  const kit::Tensor tokens = builder.op("Transpose", {value}, {{"perm", Integers{0, 2, 1, 3}}});
  return builder.op("Reshape", {tokens, merged}, {{"allowzero", 1}});
}

/// The query, the key and the value that lie side by side along the last axis, in these proportions.
inline std::vector<kit::Tensor> unpack(const kit::Builder& builder, kit::Tensor packed, const Integers& shares) {
  const kit::Tensor weights = builder.integers(shares);
  const kit::Tensor scaled = builder.op("Mul", {builder.op("Shape", {packed}, {{"start", -1}}), weights});
  const kit::Tensor sizes = builder.op("Div", {scaled, builder.integers({shares[0] + shares[1] + shares[2]})});
  return builder.node("", "Split", {packed, sizes}, {{"axis", -1}}, 3);
}

/// Half of the rotated size, which is the caches' width.
inline std::int64_t pair_count(kit::Tensor cache) {
  if (cache.rank() != 2 || cache.size(1) < 1) {
    kit::unsupported("cos_cache must have rank 2, and a width that is known at load");
  }
  return cache.size(1);
}

/// The first `count` elements along an axis.
inline kit::Tensor first_along(const kit::Builder& builder, kit::Tensor value, std::int64_t axis, kit::Tensor count) {
  return builder.op("Slice", {value, builder.integers({0}), unsqueeze(builder, count, {0}), builder.integers({axis})});
}

/// Refuses a bias of any other last size. The standard operator would pad one that is too short.
inline kit::Tensor with_width(const kit::Builder& builder, kit::Tensor bias, kit::Tensor key_count) {
  const kit::Tensor shape = builder.op(
      "Concat", {builder.op("Shape", {bias}, {{"end", -1}}), unsqueeze(builder, key_count, {0})}, {{"axis", 0}});
  return builder.op("Reshape", {bias, shape}, {{"allowzero", 1}});
}

/// A scale of 0 stands for the default.
inline std::vector<kit::Attribute> with_scale(kit::Node node, kit::Attribute setting) {
  std::vector<kit::Attribute> settings{std::move(setting)};
  if (node.real("scale") != 0) {
    settings.emplace_back("scale", node.real("scale"));
  }
  return settings;
}

inline kit::Definition with_heads(const char* name, const char* signature) {
  return kit::Definition(domain, name, signature).required("num_heads", TENON_ATTRIBUTE_INT).attribute("scale", 0.0F);
}

}  // namespace tenon::ort_contrib
