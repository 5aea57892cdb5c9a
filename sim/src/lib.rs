//! kfd-sim
