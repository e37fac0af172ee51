#include "core/onnx/unknown_operators.hpp"

#include <fmt/format.h>

#include <array>

#include "core/graph/remedies.hpp"

namespace tenon::onnx {
namespace {

constexpr std::string_view contrib_domain = "com.microsoft";

/// All of ONNX Runtime 1.32's, whether the contrib plugin has them or not.
constexpr std::string_view contrib_names =
    "Attention AttnLSTM BeamSearch BiasAdd BiasDropout BiasGelu BiasSoftmax BiasSplitGelu BifurcationDetector "
    "BitmaskBiasDropout BitmaskDropout BranchwiseRMSNorm CDist CausalConvWithState ComplexMul ComplexMulConj "
    "ConvStateReplay ConvTransposeWithDynamicPads CropAndResize DecoderAttention DecoderMaskedMultiHeadAttention "
    "DecoderMaskedSelfAttention DequantizeBFP DequantizeLinear DequantizeWithOrder DynamicQuantizeLSTM "
    "DynamicQuantizeMatMul DynamicSparseAttention DynamicTimeWarping EPContext EmbedLayerNormalization EngramGate "
    "ExpandDims FastGelu FusedConv FusedGemm FusedMatMul FusedMatMulActivation GatedAdd GatedDeltaNet "
    "GatedDeltaNetStateReplay GatedRMSNorm GatedRelativePositionBias GatherBlockQuantized GatherND GatherPacked Gelu "
    "GemmFastGelu GemmFloat8 GemmaRotaryEmbedding GreedySearch GridSample GroupNorm GroupQueryAttention "
    "HyperConnectionLowRankMix HyperConnectionPostMix HyperConnectionPreMix Inverse Irfft IsAllFinite LinearAttention "
    "LinearAttentionGate LongformerAttention MRotaryEmbedding Mamba2Verify MatMulBlockQuantizedFp4Weight "
    "MatMulBlockQuantizedFp8Weight MatMulBnb4 MatMulFpQ4 MatMulInteger16 MatMulIntegerToFloat MatMulNBits "
    "MatMulNBitsMlp MatMulNBitsQLoRA MatMulNBitsQkv MatMulPacked MaxpoolWithMask MoE MoEGroupRouter MoEPacked "
    "MulInteger MultiHeadAttention MurmurHash3 NGramHashMapping NGramRepeatBlock NhwcConv NhwcFusedConv NhwcMaxPool "
    "PackedAttention PackedMultiHeadAttention PackedSparseAttentionIndexer PackedSparseAttentionIndexerMerge Pad "
    "PagedAttention QAttention QEmbedLayerNormalization QGemm QLinearAdd QLinearAveragePool QLinearConcat QLinearConv "
    "QLinearGlobalAveragePool QLinearLeakyRelu QLinearMul QLinearReduceMean QLinearSigmoid QLinearSoftmax "
    "QLinearWhere QMoE QOrderedAttention QOrderedGelu QOrderedLayerNormalization QOrderedLongformerAttention "
    "QOrderedMatMul QuantizeBFP QuantizeLinear QuantizeWithOrder QuickGelu RMSNormRotary Range ReduceSumInteger "
    "RelativePositionBias RemovePadding RestorePadding Rfft RotaryEmbedding RouterGateUpProj SampleOp Sampling "
    "ScaledSiLU SkipGroupNorm SkipLayerNormalization SkipSimplifiedLayerNormalization Snpe SparseAttention "
    "SparseAttentionIndexer SparsePagedAttention SparseToDenseMatMul SpeculativePrefixCommit SwiGLU Tokenizer "
    "TorchEmbedding TransposeMatMul Trilu UnfoldTensor Unique VarlenCausalConvWithState VarlenNGramHashMapping "
    "WhisperBeamSearch WordConvEmbedding ";

struct RealOperators {
  std::string_view domain;
  std::string_view names;  ///< Each is followed by a space.
  std::string_view origin;
  bool is_contrib = false;
};

constexpr std::array real_operators{
    RealOperators{"", "ImageDecoder ", "an operator of ONNX"},
    RealOperators{"ai.onnx.preview.training", "Gradient ", "a training operator of ONNX"},
    RealOperators{"",
                  "Affine ATen ConstantFill Crop DynamicSlice GivenTensorFill GRUUnit ImageScaler ParametricSoftplus "
                  "Scale ScaledTanh ",
                  "an experimental operator of early ONNX"},
    RealOperators{"",
                  "DisentangledAttention_TRT EfficientNMS_TRT MemcpyFromHost MemcpyToHost MultilevelCropAndResize_TRT "
                  "PyramidROIAlign_TRT ",
                  "an operator of ONNX Runtime's GPU providers"},
    RealOperators{"", "SimplifiedLayerNormalization ", "a contrib operator of ONNX Runtime", true},
    RealOperators{contrib_domain, contrib_names, "a contrib operator of ONNX Runtime", true},
};

bool lists(std::string_view names, std::string_view op) {
  for (std::size_t end = names.find(' '); end != std::string_view::npos; end = names.find(' ')) {
    if (names.substr(0, end) == op) {
      return true;
    }
    names.remove_prefix(end + 1);
  }
  return false;
}

}  // namespace

std::optional<std::string> explain_missing(std::optional<std::string_view> domain, std::string_view op,
                                           const OpRegistry& registry) {
  if (domain == "com.microsoft.nchwc" || domain == "com.ms.internal.nhwc") {
    return "; ONNX Runtime writes this domain when it optimises for one machine, so use the original model, or save it "
           "at "
           "ORT_ENABLE_EXTENDED";
  }
  for (const RealOperators& real : real_operators) {
    if (domain.value_or(real.domain) != real.domain || !lists(real.names, op)) {
      continue;
    }
    if (real.is_contrib && registry.find(contrib_domain, "BiasGelu") == nullptr) {
      return fmt::format("; it is {}, and the bundled plugin for those is missing from this install", real.origin);
    }
    return fmt::format("; it is {} that Tenon lacks; if you have a plugin that defines it, name that {}", real.origin,
                       how_to_add_plugin());
  }
  return std::nullopt;
}

}  // namespace tenon::onnx
