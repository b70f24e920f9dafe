//! `tenure inspect`: checks a workspace file and describes its tensors.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use serde_json::{Number, Value, json};
use tenure::dtype::{DType, Element, bf16, f16};
use tenure::file::{Tensor, Tensors};

use crate::output::{Answer, size};

const VALUES_SHOWN: usize = 3;

#[derive(clap::Args)]
pub struct Arguments {
    /// A workspace file of named tensors.
    file: PathBuf,
}

pub fn run(Arguments { file }: &Arguments) -> Result<Answer> {
    let name = file.display().to_string();
    // SAFETY: this command only reads. That nothing but Tenure changes the file meanwhile is up to
    // the user, as the manual says.
    let tensors = unsafe { Tensors::open(file) }.with_context(|| format!("cannot open {name}"))?;
    let summaries: Vec<Summary> =
        tensors.iter().map(summarise).collect::<Result<_>>().with_context(|| name.clone())?;

    let bytes = tensors.iter().map(|tensor| tensor.bytes().len() as u64).sum();
    let heading = format!(
        "{name}: a workspace file at commit {}, with {} of data in {} tensor{}",
        tensors.commits(),
        size(bytes),
        summaries.len(),
        if summaries.len() == 1 { "" } else { "s" },
    );
    let table = if summaries.is_empty() { String::new() } else { table(&summaries) };
    Ok(Answer {
        text: format!("{heading}\n\n{table}Every checksum matches."),
        json: json!({
            "file": name,
            "kind": "workspace",
            "commits": tensors.commits(),
            "data_bytes": bytes,
            "arrays": summaries.iter().map(Summary::json).collect::<Value>(),
        }),
    })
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
    tensor: Tensor<'f>,
    count: usize,
    sum: Figure,
    first: Vec<Figure>,
    first_as_text: String,
}

fn summarise(tensor: Tensor<'_>) -> Result<Summary<'_>> {
    use Figure::{Float, Integer};
    tensor.verify()?;
    match tensor.dtype() {
        DType::Bool => Summary::new::<bool, _>(tensor, Integer),
        DType::U8 => Summary::new::<u8, _>(tensor, Integer),
        DType::U16 => Summary::new::<u16, _>(tensor, Integer),
        DType::U32 => Summary::new::<u32, _>(tensor, Integer),
        DType::U64 => Summary::new::<u64, _>(tensor, Integer),
        DType::I8 => Summary::new::<i8, _>(tensor, Integer),
        DType::I16 => Summary::new::<i16, _>(tensor, Integer),
        DType::I32 => Summary::new::<i32, _>(tensor, Integer),
        DType::I64 => Summary::new::<i64, _>(tensor, Integer),
        DType::F16 => Summary::new::<f16, _>(tensor, Float),
        DType::BF16 => Summary::new::<bf16, _>(tensor, Float),
        DType::F32 => Summary::new::<f32, _>(tensor, Float),
        DType::F64 => Summary::new::<f64, _>(tensor, Float),
        other => bail!("cannot sum elements of type {other}"),
    }
}

impl<'f> Summary<'f> {
    fn new<T, Wide>(tensor: Tensor<'f>, figure: fn(Wide) -> Figure) -> Result<Self>
    where
        T: Element + Into<Wide>,
        Wide: Default + std::ops::Add<Output = Wide>,
    {
        let values = tensor.values::<T>()?;
        let first = &values[..values.len().min(VALUES_SHOWN)];
        Ok(Self {
            tensor,
            count: values.len(),
            sum: figure(values.iter().fold(Wide::default(), |sum, &value| sum + value.into())),
            first: first.iter().map(|&value| figure(value.into())).collect(),
            first_as_text: format!("{first:?}"),
        })
    }

    fn json(&self) -> Value {
        json!({
            "name": self.tensor.name(),
            "dtype": self.tensor.dtype().name(),
            "shape": self.tensor.shape(),
            "count": self.count,
            "sum": self.sum.json(),
            "first": self.first.iter().map(|figure| figure.json()).collect::<Value>(),
        })
    }

    fn cells(&self) -> [String; 6] {
        [
            // Escaped, so that a name cannot steer the terminal or pass for another row.
            self.tensor.name().escape_debug().to_string(),
            self.tensor.dtype().to_string(),
            format!("{:?}", self.tensor.shape()),
            self.count.to_string(),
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
