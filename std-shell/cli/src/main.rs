//! The `tenure` command.

mod convert;
mod doctor;
mod ending;
mod input;
mod inspect;
mod inspect_statistics;
mod mapped;
mod market;
mod matmul;
mod model_file;
mod output;
mod plan;
mod progress;
mod replay;
mod report;
mod run;
mod workload;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Tensor memory from a microcontroller to a GPU.
#[derive(Parser)]
#[command(name = "tenure", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON object in place of text.
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Run a program, and its children, with their requests from 4 KiB served by the host pool.
    Run(run::Arguments),
    /// Print the path of the library that `run` preloads, for use in LD_PRELOAD.
    Library,
    /// Serve a recorded workload, check that nothing was overwritten, and report time and memory.
    Replay(replay::Arguments),
    /// Place the buffers of a CSV, a .tflite or .onnx model, or a trace in the least memory.
    Plan(plan::Arguments),
    /// Check an array, Matrix Market, model, workspace or statistics file, and describe what it holds.
    Inspect(inspect::Arguments),
    /// Convert arrays to another file format or element type.
    Convert(convert::Arguments),
    /// Show where a workload's memory goes, as a page or in the format of another tool.
    Report(report::Arguments),
    /// Multiply two matrix files on a GPU, within a limit on its memory.
    Matmul(matmul::Arguments),
    /// Show what this machine offers: vector instructions, huge pages, CUDA libraries and devices.
    Doctor,
}

fn serve(arguments: Arguments) -> anyhow::Result<()> {
    ending::survive_file_size_limit()?;
    // The program that `run` starts inherits its caller's signals as they are.
    if !matches!(arguments.command, Command::Run(_)) {
        ending::answer_signals()?;
    }
    let answer = match arguments.command {
        Command::Run(run) => Err(run::run(&run, arguments.json)),
        Command::Library => run::library(),
        Command::Replay(replay) => replay::run(&replay),
        Command::Plan(plan) => plan::run(&plan),
        Command::Inspect(inspect) => inspect::run(&inspect),
        Command::Convert(convert) => convert::run(&convert),
        Command::Report(report) => report::run(&report),
        Command::Matmul(matmul) => matmul::run(&matmul),
        Command::Doctor => Ok(doctor::run()),
    };
    mapped::check()?;
    answer?.print(arguments.json)
}

fn main() -> ExitCode {
    match serve(Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // If standard error is closed too, the exit code is all that is left.
            let _ = writeln!(io::stderr(), "error: {error:#}");
            error.downcast_ref().map_or(ExitCode::FAILURE, run::NotStarted::exit_code)
        }
    }
}
