//! Which files a statement may delete or replace, and which it must leave.
