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

/// What to call a model in a format that is not read.
pub fn foreign_format(path: &Path, start: &[u8]) -> Option<&'static str> {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    Some(match (start, extension.to_str()) {
        _ if tflite::is_model(start) => return None,
        ([_, _, _, _, b'E', b'T', b'0'..=b'9', b'0'..=b'9', ..], _) if start[3] == 0 => {
            "an ExecuTorch program"
        }
        ([_, _, _, 0, b'O', b'R', b'T', b'M', ..], _) => "a model in ONNX Runtime's own format",
        ([b'G', b'G', b'U', b'F', _, 0, ..], _) => "a GGUF model",
        ([0x89, b'H', b'D', b'F', ..], _) | ([b'P', b'K', ..], Some("keras")) => {
            "an HDF5 or Keras file"
        }
        ([b'P', b'K', ..], Some("pt" | "pth" | "pt2")) => "a PyTorch archive",
        _ => return None,
    })
}

/// A pipe is not looked into, since it can be read only once.
pub fn is_model(path: &Path) -> bool {
    let mut start = Vec::new();
    if path.is_file() {
        // Whoever opens it next reports the error.
        let _ = File::open(path).and_then(|file| file.take(8).read_to_end(&mut start));
    }
    ModelKind::of(path, &start).is_some() || foreign_format(path, &start).is_some()
}
