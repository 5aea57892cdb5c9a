//! `libhsa-runtime64.so.1`: the HSA runtime under AMD's HIP and OpenCL, on [`kfd_thunk`].
