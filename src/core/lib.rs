//! The tree, store and workspace operations of sandfs.
