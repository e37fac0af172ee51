// The part of all_jobs.hpp for the operators beyond a network's usual layers.
#pragma once

#include "decoding/decoding_jobs.hpp"
#include "kernels/generating_jobs.hpp"
#include "quantized/integer_jobs.hpp"
#include "quantized/quantize_jobs.hpp"
#include "quantized/weight_only_jobs.hpp"
#include "recurrent/cell_job.hpp"
#include "sampling/resize_jobs.hpp"
#include "sampling/sampling_jobs.hpp"
#include "selection/scan_jobs.hpp"
#include "selection/scatter_jobs.hpp"
#include "selection/selection_jobs.hpp"
#include "signal/signal_jobs.hpp"

#define TENON_INSTANTIATE_OPERATOR_LAUNCHES                                          \
  template void launch_each(const kit::Call&, const CacheWriteJob&);                 \
  template void launch_each(const kit::Call&, const CellJob&);                       \
  template void launch_each(const kit::Call&, const CompressJob&);                   \
  template void launch_each(const kit::Call&, const DequantizeJob&);                 \
  template void launch_each(const kit::Call&, const ExpandWeightsJob&);              \
  template void launch_each(const kit::Call&, const GridSampleJob&);                 \
  template void launch_each(const kit::Call&, const IntegerConvolutionJob&);         \
  template void launch_each(const kit::Call&, const IntegerEpilogueJob&);            \
  template void launch_each(const kit::Call&, const NonZeroJob&);                    \
  template void launch_each(const kit::Call&, const OneHotJob&);                     \
  template void launch_each(const kit::Call&, const QuantizeJob&);                   \
  template void launch_each(const kit::Call&, const RandomJob&);                     \
  template void launch_each(const kit::Call&, const RankJob&);                       \
  template void launch_each(const kit::Call&, const ResizeJob&);                     \
  template void launch_each(const kit::Call&, const ResizeTapsJob&);                 \
  template void launch_each(const kit::Call&, const RoiAlignJob&);                   \
  template void launch_each(const kit::Call&, const RotaryEmbeddingJob&);            \
  template void launch_each(const kit::Call&, const ScatterJob&);                    \
  template void launch_each(const kit::Call&, const ScatterTargetsJob&);             \
  template void launch_each(const kit::Call&, const SerialScanJob&);                 \
  template void launch_each(const kit::Call&, const SortStepJob&);                   \
  template void launch_each(const kit::Call&, const SurvivorsJob&);                  \
  template void launch_each(const kit::Call&, const TopKJob&);                       \
  template void launch_each(const kit::Call&, const TrigonometryJob&);               \
  template void launch_each(const kit::Call&, const WidenJob&);                      \
  template void launch_teams(const kit::Call&, const ChunkScanJob&, TeamSize);       \
  template void launch_teams(const kit::Call&, const DynamicQuantizeJob&, TeamSize); \
  template void launch_teams(const kit::Call&, const FourierJob&, TeamSize);         \
  template void launch_teams(const kit::Call&, const PackPatchesJob&, TeamSize);     \
  template void launch_teams(const kit::Call&, const PackRowsJob&, TeamSize);        \
  template void launch_teams(const kit::Call&, const PackedGemvJob&, TeamSize);      \
  template void launch_teams(const kit::Call&, const SuppressionJob&, TeamSize);     \
  template void launch_teams(const kit::Call&, const TileSortJob&, TeamSize)
