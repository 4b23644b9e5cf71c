//! HDFS, Azure, Google and AWS profiles. Every script names a server on loopback.
