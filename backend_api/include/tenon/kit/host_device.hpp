// Marks arithmetic that a backend for a GPU compiles for its device too.
#pragma once

#ifdef __CUDACC__
#define TENON_HOST_DEVICE __host__ __device__
#else
#define TENON_HOST_DEVICE
#endif
