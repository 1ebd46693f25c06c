//! The sandfs daemon and command.
