//! Tells a model from the command's other inputs.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use tenure::plan::tflite;

pub enum ModelKind {
    Tflite,
    Onnx,
}

impl ModelKind {
    /// `start` is the first bytes of the file. ONNX has no signature, so its name has to tell.
    pub fn of(path: &Path, start: &[u8]) -> Option<Self> {
        let is_named = |kind| path.extension().is_some_and(|end| end.eq_ignore_ascii_case(kind));
        if tflite::is_model(start) || is_named("tflite") {
            Some(Self::Tflite)
        } else {
            is_named("onnx").then_some(Self::Onnx)
        }
    }
}

/// A pipe is not looked into, since it can be read only once.
pub fn is_model(path: &Path) -> bool {
    let mut start = Vec::new();
    if path.is_file() {
        // Whoever opens it next reports the error.
        let _ = File::open(path).and_then(|file| file.take(8).read_to_end(&mut start));
    }
    ModelKind::of(path, &start).is_some()
}
