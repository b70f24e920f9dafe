//! `tenure inspect`: checks an array file or a workspace file, and describes its arrays.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use indicatif::ProgressBar;
use serde_json::{Number, Value, json};
use tenure::arrays::Array;
use tenure::dtype::{DType, Element, bf16, f16};

use crate::input::{Input, data_bytes};
use crate::output::{Answer, counted, progress_bar, size};

const VALUES_SHOWN: usize = 3;

#[derive(clap::Args)]
pub struct Arguments {
    /// An ND4J stream or DL4J model, a .npy, .npz, .safetensors or .mtx file, a workspace file, or a .tflite or .onnx model.
    file: PathBuf,
    /// The type of arrays that NumPy saved with none, as it does bfloat16.
    #[arg(long, alias = "dtype", value_name = "T")]
    raw_dtype: Option<DType>,
}

pub fn run(Arguments { file, raw_dtype }: &Arguments) -> Result<Answer> {
    if crate::model_file::is_model(file) {
        return crate::plan::describe(file);
    }
    if crate::workload::is_statistics(file) {
        return crate::inspect_statistics::run(file);
    }
    let name = file.display().to_string();
    if let Some(matrix) = crate::market::read(file)? {
        return Ok(crate::market::describe(file, &matrix));
    }
    let input = Input::open(file, *raw_dtype)?;
    let arrays = input.arrays().with_context(|| name.clone())?;
    let bytes = data_bytes(&arrays);
    let bar = progress_bar(bytes);
    let summaries = arrays.iter().map(|array| summarise(array, &bar));
    let summaries: Vec<Summary> = summaries.collect::<Result<_>>().with_context(|| name.clone())?;

    let table = if summaries.is_empty() { String::new() } else { table(&summaries) };
    let contents = |noun| format!("{} of data in {}", size(bytes), counted(arrays.len(), noun));
    let (mut text, mut json) = match &input {
        Input::Arrays(file) => (
            format!("{name}: {}, with {}\n\n{table}", file.format(), contents("array")),
            json!({ "file": name, "kind": "array", "format": file.format().name() }),
        ),
        Input::Workspace(tensors) => (
            format!(
                "{name}: a workspace file at commit {}, with {}\n\n{table}Every checksum matches.",
                tensors.commits(),
                contents("tensor"),
            ),
            json!({ "file": name, "kind": "workspace", "commits": tensors.commits() }),
        ),
    };
    json["data_bytes"] = bytes.into();
    json["arrays"] = summaries.iter().map(Summary::json).collect();
    input.add_skipped(&mut text, &mut json);
    Ok(Answer { text, json })
}

/// Integers stay exact, which an `f64` would not keep them.
#[derive(Clone, Copy)]
enum Figure {
    Integer(i128),
    Float(f64),
}

impl Figure {
    /// JSON has no NaN and no infinity, so those become `null`.
    fn json(self) -> Value {
        match self {
            Self::Integer(value) => {
                Number::from_i128(value).map_or(json!(value as f64), Value::Number)
            }
            Self::Float(value) => json!(value),
        }
    }

    fn text(self) -> String {
        match self {
            Self::Integer(value) => value.to_string(),
            Self::Float(value) => format!("{value:?}"),
        }
    }
}

struct Summary<'f> {
    array: &'f Array<'f>,
    sum: Figure,
    first: Vec<Figure>,
    first_as_text: String,
}

fn summarise<'f>(array: &'f Array<'f>, bar: &ProgressBar) -> Result<Summary<'f>> {
    use Figure::{Float, Integer};
    match array.dtype() {
        DType::Bool => Summary::new::<bool, _>(array, bar, Integer),
        DType::U8 => Summary::new::<u8, _>(array, bar, Integer),
        DType::U16 => Summary::new::<u16, _>(array, bar, Integer),
        DType::U32 => Summary::new::<u32, _>(array, bar, Integer),
        DType::U64 => Summary::new::<u64, _>(array, bar, Integer),
        DType::I8 => Summary::new::<i8, _>(array, bar, Integer),
        DType::I16 => Summary::new::<i16, _>(array, bar, Integer),
        DType::I32 => Summary::new::<i32, _>(array, bar, Integer),
        DType::I64 => Summary::new::<i64, _>(array, bar, Integer),
        DType::F16 => Summary::new::<f16, _>(array, bar, Float),
        DType::BF16 => Summary::new::<bf16, _>(array, bar, Float),
        DType::F32 => Summary::new::<f32, _>(array, bar, Float),
        DType::F64 => Summary::new::<f64, _>(array, bar, Float),
        other => bail!("cannot sum elements of type {other}"),
    }
}

fn elements<T: Element>(piece: &[u8]) -> &[T] {
    T::slice_from_bytes(piece).expect("a piece is aligned and valid")
}

impl<'f> Summary<'f> {
    fn new<T, Wide>(array: &'f Array, bar: &ProgressBar, figure: fn(Wide) -> Figure) -> Result<Self>
    where
        T: Element + Into<Wide>,
        Wide: Default + std::ops::Add<Output = Wide>,
    {
        let mut sum = Wide::default();
        let mut pieces = array.clone().in_stored_order().pieces()?;
        while let Some(piece) = pieces.next_piece()? {
            sum = elements::<T>(piece).iter().fold(sum, |sum, &value| sum + value.into());
            bar.inc(piece.len() as u64);
        }
        let mut first = Vec::new();
        pieces = array.pieces()?;
        while first.len() < VALUES_SHOWN
            && let Some(piece) = pieces.next_piece()?
        {
            first.extend(elements::<T>(piece).iter().copied().take(VALUES_SHOWN - first.len()));
        }
        Ok(Self {
            array,
            sum: figure(sum),
            first: first.iter().map(|&value| figure(value.into())).collect(),
            first_as_text: format!("{first:?}"),
        })
    }

    fn json(&self) -> Value {
        json!({
            "name": self.array.name(),
            "dtype": self.array.type_name(),
            "shape": self.array.shape(),
            "count": self.array.len(),
            "sum": self.sum.json(),
            "first": self.first.iter().map(|figure| figure.json()).collect::<Value>(),
        })
    }

    fn cells(&self) -> [String; 6] {
        [
            // Escaped, so that a name cannot steer the terminal or pass for another row.
            self.array.name().escape_debug().to_string(),
            self.array.type_name().to_owned(),
            format!("{:?}", self.array.shape()),
            self.array.len().to_string(),
            self.sum.text(),
            self.first_as_text.clone(),
        ]
    }
}

fn table(summaries: &[Summary]) -> String {
    /// One long name must not widen every row.
    const WIDEST_COLUMN: usize = 60;
    let header = ["name", "dtype", "shape", "count", "sum", "first"].map(str::to_owned);
    let rows: Vec<_> =
        std::iter::once(header).chain(summaries.iter().map(Summary::cells)).collect();
    let widths: [usize; 6] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).fold(0, usize::max).min(WIDEST_COLUMN)
    });
    let line = |row: &[String; 6]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:<width$}  "));
        format!("{}\n", cells.collect::<String>().trim_end())
    };
    rows.iter().map(line).collect::<String>() + "\n"
}
