// Qwen-VL's M-RoPE: each frequency takes its angle from one of a token's three positions, in time, height and width.
#include <algorithm>

#include "axes.hpp"
#include "operators.hpp"

namespace tenon::ort_contrib {
namespace multimodal_rotary {
namespace {

constexpr std::int64_t stream_count = 3;

void infer(const kit::Rule& rule) {
  constexpr std::int64_t widest_section = 1 << 16;
  const std::span<const std::int64_t> sections = rule.integers("mrope_section");
  if (sections.size() != stream_count || std::ranges::min(sections) < 0 ||
      std::ranges::max(sections) > widest_section) {
    kit::invalid("mrope_section must be three sizes from 0 to ", widest_section);
  }
  if (const std::int64_t layout = rule.integer("mrope_layout"); layout != 0 && layout != 1) {
    kit::invalid("mrope_layout must be 0 or 1, got ", layout);
  }
  const kit::Shape places = rule.require_rank("position_ids", 1, 3);
  rule.require_equal("the first size of position_ids and the streams", places[0], stream_count);
  rule.require_equal("the batch sizes of position_ids and input", places[1], rule.size(0, 0));
  rule.require_equal("the lengths of position_ids and input", places[2], rule.size(0, -2));
  const kit::Shape cosines = rule.require_rank("cos_cache", 2, 2);
  const kit::Shape sines = rule.require_rank("sin_cache", 3, 2);
  rule.require_equal("the rows of cos_cache and sin_cache", cosines[0], sines[0]);
  rule.require_equal("the columns of cos_cache and sin_cache", cosines[1], sines[1]);
  rule.require_at_least("the columns of cos_cache", cosines[1], sections[0] + sections[1] + sections[2]);
  rule.set_shape(0, rule.shape(0));
}

/// Which position each frequency takes.
Integers streams_of(kit::Node node) {
  const std::span<const std::int64_t> sections = node.integers("mrope_section");
  Integers streams;
  for (std::int64_t stream = 0; stream < stream_count; ++stream) {
    streams.insert(streams.end(), sections[stream], stream);
  }
  if (node.flag("mrope_layout")) {
    for (std::int64_t frequency = 0; frequency < std::ssize(streams); ++frequency) {
      const std::int64_t turn = frequency % stream_count;
      streams[frequency] = frequency < stream_count * sections[turn] ? turn : 0;
    }
  }
  return streams;
}

void decompose(const kit::Builder& builder, kit::Node node) {
  const Integers streams = streams_of(node);
  const kit::Tensor given = node.input(1);
  // A negative index would count from the end of the cache, so it is moved out of range instead.
  const kit::Tensor is_negative = builder.op("Less", {given, builder.scalar(std::int64_t{0})});
  const kit::Tensor checked =
      builder.op("Where", {is_negative, builder.op("Sub", {given, size_of(builder, node.input(2), 0)}), given});
  const kit::Tensor places =
      builder.op("Gather", {axes::transpose(builder, checked, {1, 2, 0}), builder.integers(streams)}, {{"axis", 2}});
  const kit::Tensor rows = builder.op("Flatten", {places}, {{"axis", 2}});
  const auto look_up = [&](kit::Tensor cache) {
    kit::Tensor factors = builder.op("GatherElements", {cache, rows});
    if (node.real("scale") != 1) {
      factors = builder.op("Mul", {factors, builder.scalar(node.real("scale"), cache.dtype())});
    }
    return axes::reshape(builder, factors, {builder.op("Shape", {places})});
  };
  std::vector<kit::Attribute> settings{{"interleaved", node.integer("interleaved")},
                                       {"rotary_embedding_dim", node.integer("rotary_embedding_dim")}};
  if (const std::int64_t heads = node.integer("num_heads"); heads != 0) {
    settings.emplace_back("num_heads", heads);
  }
  builder.replace(node.output(), builder.op("RotaryEmbedding",
                                            {node.input(0), look_up(node.input(2)), look_up(node.input(3))}, settings));
}

}  // namespace
}  // namespace multimodal_rotary

void add_multimodal_rotary(kit::Registry& registry) {
  registry.add(kit::Definition(domain, "MRotaryEmbedding",
                               "input: T, position_ids: int64, cos_cache: T, sin_cache: T -> output: T where T: float")
                   .required("mrope_section", TENON_ATTRIBUTE_INTS)
                   .attribute("mrope_layout", 0)
                   .attribute("num_heads", 0)
                   .attribute("rotary_embedding_dim", 0)
                   .attribute("interleaved", 0)
                   .attribute("is_packed_batching", 0)
                   .attribute("scale", 1.0F)
                   .rule(multimodal_rotary::infer)
                   .decomposition(multimodal_rotary::decompose));
}

}  // namespace tenon::ort_contrib
