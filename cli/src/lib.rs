//! The tripletide command.
