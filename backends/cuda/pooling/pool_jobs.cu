// Compiles the pools for the device.
#include "kernels/launch.cuh"
#include "pooling/pool_jobs.hpp"

namespace tenon::cuda {

template void launch_each(const kit::Call&, const WindowPoolJob&);
template void launch_teams(const kit::Call&, const GlobalPoolJob&, TeamSize);

}  // namespace tenon::cuda
