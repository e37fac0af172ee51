// Batches whose sequences differ in length and lie end to end, as FlashAttention's `cu_seqlens` describes them.
#pragma once

#include "tenon/kit/builder.hpp"

namespace tenon::ort_contrib {

/// Builds the nodes that convert between [tokens, width] and [batch, longest, width].
class PackedSequences {
 public:
  /// `offsets` says where each sequence starts in `packed`, and where the last one ends.
  PackedSequences(const kit::Builder& builder, kit::Tensor offsets, kit::Tensor packed);

  /// As int64[batch, 1].
  kit::Tensor lengths() const { return lengths_; }
  /// Fills each sequence up with zeros. An omitted value stays omitted.
  kit::Tensor pad(kit::Tensor packed) const;
  kit::Tensor pack(kit::Tensor padded) const;

 private:
  const kit::Builder& builder_;
  kit::Tensor token_count_;
  kit::Tensor lengths_;
  /// These are [batch, longest]. A place with no token has the row that follows the last token.
  kit::Tensor has_token_;
  kit::Tensor rows_;
};

}  // namespace tenon::ort_contrib
