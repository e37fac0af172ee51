#include "packed_sequences.hpp"

#include <algorithm>
#include <functional>

#include "axes.hpp"
#include "operators.hpp"

namespace tenon::ort_contrib {
namespace {

void infer_sequence_lengths(const kit::Rule& rule) {
  const kit::Dim count = rule.require_rank("the list of sequence offsets", 0, 1)[0];
  rule.require_at_least("the number of sequence offsets", count, 1);
  rule.require_rank("token_count", 1, 0);
  rule.set_shape(0, {count - 1, 1});
}

/// No standard operator could refuse offsets that overlap or leave tokens out.
void find_sequence_lengths(const kit::Call& call) {
  const std::span<const std::int32_t> offsets = call.input(0).elements<std::int32_t>();
  const std::int64_t tokens = *call.input(1).data<std::int64_t>();
  if (offsets.front() != 0 || offsets.back() != tokens || !std::ranges::is_sorted(offsets)) {
    kit::invalid("the sequence offsets must rise from 0 to the number of tokens, which is ", tokens);
  }
  std::ranges::transform(offsets.subspan(1), offsets, call.output().data<std::int64_t>(), std::minus());
}

}  // namespace

PackedSequences::PackedSequences(const kit::Builder& builder, kit::Tensor offsets, kit::Tensor packed)
    : builder_(builder),
      token_count_(size_of(builder, packed, 0)),
      lengths_(builder.node(parts_domain, "SequenceLengths", {offsets, token_count_})[0]) {
  const kit::Tensor steps = positions(builder, builder.op("ReduceMax", {lengths_}, {{"keepdims", 0}}));
  const kit::Tensor starts = builder.op("CumSum", {lengths_, builder.scalar(std::int64_t{0})}, {{"exclusive", 1}});
  has_token_ = builder.op("Less", {steps, lengths_});
  rows_ = builder.op("Where", {has_token_, builder.op("Add", {starts, steps}), token_count_});
}

kit::Tensor PackedSequences::pad(kit::Tensor packed) const {
  return packed ? builder_.op("Gather", {builder_.op("Pad", {packed, builder_.integers({0, 0, 1, 0})}), rows_})
                : packed;
}

kit::Tensor PackedSequences::pack(kit::Tensor padded) const {
  const kit::Tensor is_kept = builder_.op("Reshape", {has_token_, builder_.integers({-1})});
  const kit::Tensor kept =
      builder_.op("Compress", {builder_.op("Flatten", {padded}, {{"axis", 2}}), is_kept}, {{"axis", 0}});
  return axes::reshape(builder_, kept, {unsqueeze(builder_, token_count_, {0}), axes::size(builder_, padded, 2)});
}

void add_packed_sequences(kit::Registry& registry) {
  registry.add(kit::Definition(parts_domain, "SequenceLengths", "offsets: int32, token_count: int64 -> lengths: int64")
                   .rule(infer_sequence_lengths));
  registry.kernel({parts_domain, "SequenceLengths"}, find_sequence_lengths);
}

}  // namespace tenon::ort_contrib
