// The rules of the operators on sequences.
#pragma once

#include <cstdint>

#include "shape_inference/rule.hpp"

namespace tenon::rules {

/// In the shape of a sequence, a size in which its tensors may differ.
inline constexpr std::int64_t varying_size = -1;
inline bool is_varying(const Dim& size) { return size.is_constant() && size.constant() < 0; }

/// The shape that the tensors of two sequences share.
std::optional<Shape> shared_shape(const ValueType& left, const ValueType& right);
/// The type of any one of a sequence's tensors.
ValueType member_type(Rule& rule, const ValueType& sequence);

/// Requires that an input holds one element, as a position, a count or a condition does.
void require_single(Rule& rule, std::string_view what, std::size_t input);
/// That element, if it is known.
std::optional<Dim> single_value(const ValueType& type);

void sequence_empty(Rule& rule);
void sequence_construct(Rule& rule);
void sequence_at(Rule& rule);
void sequence_insert(Rule& rule);
void sequence_erase(Rule& rule);
void sequence_length(Rule& rule);
void split_to_sequence(Rule& rule);
void concat_from_sequence(Rule& rule);

}  // namespace tenon::rules
