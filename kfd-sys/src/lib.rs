//! kfd-sys
