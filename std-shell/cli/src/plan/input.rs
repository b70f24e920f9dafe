//! From a file of any kind to the buffers in it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use tenure::TextError;
use tenure::plan::minimalloc::{self, Cause, CsvError};
use tenure::plan::{Alias, Lifetimes, Network, Problem, tflite};
use tenure::trace::{self, TraceError};

use super::arguments::Arguments;
use crate::model_file::{ModelKind, foreign_format};
use crate::workload;

/// Enough to hold a header and what may stand above it.
const START: u64 = 1 << 20;
/// Neither FlatBuffers nor protocol buffers reach further.
const LARGEST_MODEL: u64 = 1 << 31;

pub enum Source {
    /// The start and the rest, since a pipe can be read only once.
    Text(Vec<u8>, File),
    Tflite(Vec<u8>),
    Onnx(Vec<u8>),
}

pub struct Buffers {
    pub problem: Problem,
    pub aliases: Vec<Alias>,
    /// With `--in-place`, the lower bound that there would be without it.
    pub separate_bound: Option<u64>,
    pub network: Option<Network>,
}

impl Source {
    pub fn open(path: &Path) -> Result<Self> {
        let (file, mut bytes) = (File::open(path)?, Vec::new());
        (&file).take(START).read_to_end(&mut bytes)?;
        if let Some(format) = foreign_format(path, &bytes) {
            bail!("it is {format}, which Tenure does not read; convert it to .tflite or .onnx");
        }
        let model = match ModelKind::of(path, &bytes) {
            Some(ModelKind::Tflite) => Self::Tflite,
            Some(ModelKind::Onnx) => Self::Onnx,
            None => return Ok(Self::Text(bytes, file)),
        };
        ensure!(
            !bytes.starts_with(b"version https://git-lfs"),
            "it is a Git LFS pointer, not the model; run `git lfs pull`"
        );
        let too_large = "a model can be at most 2 GiB, not counting weights in other files";
        ensure!(file.metadata()?.len() <= LARGEST_MODEL, too_large);
        file.take(LARGEST_MODEL).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= LARGEST_MODEL, too_large);
        Ok(model(bytes))
    }

    /// `model` is what a `.tflite` source holds.
    pub fn buffers(&self, model: Option<&tflite::Model>, arguments: &Arguments) -> Result<Buffers> {
        ensure!(
            arguments.micro.is_empty() || model.is_some(),
            "--split, --integer-io, --kernels, --target and --arena need a .tflite model"
        );
        match (self, model) {
            (_, Some(model)) if arguments.in_place => Ok(Buffers {
                network: Some(model.network_in_place()?),
                ..of_model(model.lifetimes(), arguments)?
            }),
            (_, Some(model)) => {
                let runtime = arguments.micro.runtime();
                let (problem, aliases) = model.problem(runtime)?;
                Ok(Buffers {
                    aliases,
                    network: Some(model.network(runtime)?),
                    ..Buffers::new(problem, arguments)?
                })
            }
            (Self::Text(start, rest), _) => {
                ensure!(
                    arguments.bindings.is_empty(),
                    "--dim, --shape and --worst-case need an .onnx model"
                );
                ensure!(!arguments.in_place, "--in-place needs a .tflite or .onnx model");
                Buffers::new(read_text(start, rest, arguments)?, arguments)
            }
            (Self::Onnx(file), _) => of_model(&arguments.bindings.read(file)?, arguments),
            (Self::Tflite(_), None) => unreachable!("the caller reads it"),
        }
    }
}

impl Buffers {
    fn new(problem: Problem, arguments: &Arguments) -> Result<Self> {
        let problem = aligned(problem, arguments.align)?;
        Ok(Self { problem, aliases: Vec::new(), separate_bound: None, network: None })
    }
}

fn of_model(lifetimes: &Lifetimes, arguments: &Arguments) -> Result<Buffers> {
    let separate = Buffers::new(lifetimes.separate()?, arguments)?;
    if !arguments.in_place {
        return Ok(separate);
    }
    let (problem, aliases) = lifetimes.in_place()?;
    let separate_bound = Some(separate.problem.lower_bound());
    Ok(Buffers { aliases, separate_bound, ..Buffers::new(problem, arguments)? })
}

fn read_text(start: &[u8], rest: &File, arguments: &Arguments) -> Result<Problem> {
    let whole = || start.chain(rest);
    // No text starts as a snapshot, a recorder's dump, gzip or JSON does.
    let is_binary = matches!(start, [0x80 | 0x89 | 0x1f | b'{', ..] | [b'[', b'{', ..])
        || workload::is_statistics(&arguments.input);
    let lacks_header =
        |error| matches!(error, CsvError { cause: Cause::Text(TextError::NoHeader(_)), .. });
    if !is_binary && !minimalloc::read(start).is_err_and(lacks_header) {
        return Ok(minimalloc::read(whole())?);
    }
    let lacks_header =
        |error: &TraceError| matches!(error.cause, trace::Cause::Text(TextError::NoHeader(_)));
    match arguments.choice.read(whole(), &arguments.input) {
        Err(error) if error.downcast_ref().is_some_and(lacks_header) => bail!(
            "no header was found: buffers need `id,lower,upper,size` and a trace `op,id,bytes`. \
             The name of an ONNX model must end in .onnx"
        ),
        trace => Ok(trace?.lifetimes()?),
    }
}

fn aligned(problem: Problem, alignment: Option<u64>) -> Result<Problem> {
    let Some(alignment) = alignment else { return Ok(problem) };
    let mut rounded = Problem::new();
    for mut item in problem.items().iter().cloned() {
        item.size = item.size.next_multiple_of(alignment);
        // The least common multiple, as `alignment` is a power of two.
        let lacking = (alignment >> item.alignment.trailing_zeros()).max(1);
        item.alignment = item.alignment.saturating_mul(lacking);
        rounded.push(item)?;
    }
    for overlap in problem.overlaps() {
        rounded.allow_overlap(overlap.lower, overlap.upper, overlap.distance)?;
    }
    Ok(rounded)
}
