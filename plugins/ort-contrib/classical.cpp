// What scikit-learn's converter writes for neighbours and for hashed features: CDist and MurmurHash3.
#include <bit>
#include <span>

#include "operators.hpp"

namespace tenon::ort_contrib {
namespace {

void decompose_distances(const kit::Builder& builder, kit::Node node) {
  const std::string_view metric = node.text("metric");
  if (metric != "sqeuclidean" && metric != "euclidean") {
    kit::unsupported("metric must be sqeuclidean or euclidean, got ", metric);
  }
  const kit::Tensor squares = builder.node("tenon", "SquaredDistances", {node.input(0), node.input(1)}).front();
  builder.replace(node.output(), metric == "euclidean" ? builder.op("Sqrt", {squares}) : squares);
}

/// The 32-bit form of Austin Appleby's hash.
std::uint32_t murmur_hash(std::span<const std::byte> bytes, std::uint32_t seed) {
  std::uint32_t hash = seed;
  for (std::size_t first = 0; first < bytes.size(); first += 4) {
    const std::size_t count = std::min<std::size_t>(bytes.size() - first, 4);
    std::uint32_t word = 0;
    for (std::size_t index = 0; index < count; ++index) {
      word |= std::to_integer<std::uint32_t>(bytes[first + index]) << (8 * index);
    }
    hash ^= std::rotl(word * 0xCC9E2D51U, 15) * 0x1B873593U;
    hash = count == 4 ? (std::rotl(hash, 13) * 5) + 0xE6546B64U : hash;
  }
  hash ^= static_cast<std::uint32_t>(bytes.size());
  hash = (hash ^ (hash >> 16U)) * 0x85EBCA6BU;
  hash = (hash ^ (hash >> 13U)) * 0xC2B2AE35U;
  return hash ^ (hash >> 16U);
}

std::span<const std::byte> key_bytes(kit::Tensor keys, std::size_t position) {
  if (keys.dtype() == DType::string) {
    const tenon_string& text = keys.data<const tenon_string>()[position];
    return std::as_bytes(std::span(text.data, text.length));
  }
  const std::size_t width = byte_size(keys.dtype(), 1);
  return {keys.data() + (position * width), width};
}

void hash_keys(const kit::Call& call) {
  const auto seed = static_cast<std::uint32_t>(call.node().integer("seed"));
  const std::span<std::uint32_t> hashes = call.output().elements<std::uint32_t>();
  for (std::size_t position = 0; position < hashes.size(); ++position) {
    hashes[position] = murmur_hash(key_bytes(call.input(0), position), seed);
  }
}

void infer_hashes(const kit::Rule& rule) {
  rule.set_dtype(0, rule.integer("positive") == 1 ? DType::uint32 : DType::int32);
  rule.set_shape(0, rule.shape(0));
}

}  // namespace

void add_classical(kit::Registry& registry) {
  registry.add(kit::Definition(domain, "CDist", "A: T, B: T -> C: T where T: float32|float64")
                   .attribute("metric", std::string("sqeuclidean"))
                   .decomposition(decompose_distances));
  registry.add(
      kit::Definition(domain, "MurmurHash3", "X: int32|uint32|int64|uint64|float32|float64|string -> Y: int32|uint32")
          .attribute("seed", 0)
          .attribute("positive", 1)
          .rule(infer_hashes));
  registry.kernel({domain, "MurmurHash3"}, hash_keys);
}

}  // namespace tenon::ort_contrib
