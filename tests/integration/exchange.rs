//! Files and statements beside what Spark recorded for them.
