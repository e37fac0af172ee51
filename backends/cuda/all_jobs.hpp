// Instantiates the launch of every job, for the one source of a plugin that defines the two launches of launch.hpp.
#pragma once

#include "attention/softmax_jobs.hpp"
#include "attention/tile_job.hpp"
#include "attention/token_job.hpp"
#include "convolution/direct_job.hpp"
#include "epilogue/epilogue_job.hpp"
#include "kernels/chain_job.hpp"
#include "kernels/copy_job.hpp"
#include "kernels/float_chain_job.hpp"
#include "kernels/indexing_jobs.hpp"
#include "kernels/repack_job.hpp"
#include "kernels/row_jobs.hpp"
#include "kernels/transpose_job.hpp"
#include "operator_jobs.hpp"
#include "pooling/pool_jobs.hpp"

#define TENON_INSTANTIATE_LAUNCHES                                                    \
  template void launch_each(const kit::Call&, const ChainJob&);                       \
  template void launch_each(const kit::Call&, const CopyJob&);                        \
  template void launch_each(const kit::Call&, const DirectConvolutionJob&);           \
  template void launch_each(const kit::Call&, const EpilogueJob&);                    \
  template void launch_each(const kit::Call&, const FloatChainJob&);                  \
  template void launch_each(const kit::Call&, const FillJob&);                        \
  template void launch_each(const kit::Call&, const GatherJob&);                      \
  TENON_INSTANTIATE_OPERATOR_LAUNCHES;                                                \
  template void launch_each(const kit::Call&, const PadJob&);                         \
  template void launch_each(const kit::Call&, const MergeJob&);                       \
  template void launch_each(const kit::Call&, const RangeJob&);                       \
  template void launch_each(const kit::Call&, const RepackJob&);                      \
  template void launch_each(const kit::Call&, const TriangleJob&);                    \
  template void launch_each(const kit::Call&, const TupleGatherJob&);                 \
  template void launch_each(const kit::Call&, const WindowPoolJob&);                  \
  template void launch_teams(const kit::Call&, const AttentionBiasJob&, TeamSize);    \
  template void launch_teams(const kit::Call&, const AttentionWeightsJob&, TeamSize); \
  template void launch_teams(const kit::Call&, const TokenJob&, TeamSize);            \
  template void launch_teams(const kit::Call&, const AttentionJob&, TeamSize);        \
  template void launch_teams(const kit::Call&, const GlobalPoolJob&, TeamSize);       \
  template void launch_teams(const kit::Call&, const NormalizationJob&, TeamSize);    \
  template void launch_teams(const kit::Call&, const ReductionJob&, TeamSize);        \
  template void launch_teams(const kit::Call&, const SoftmaxJob&, TeamSize);          \
  template void launch_teams(const kit::Call&, const TransposeJob&, TeamSize)
