//! Read-only trees that a sandfs workspace can map.
