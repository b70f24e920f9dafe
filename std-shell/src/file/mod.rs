//! Workspaces in files.
