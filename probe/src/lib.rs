//! kfdprobe
