//! Checked against a plain model.
