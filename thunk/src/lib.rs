//! kfd-thunk
