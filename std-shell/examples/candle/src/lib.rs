//! A server of sentence embeddings that knows nothing of its allocator.

use std::path::PathBuf;
use std::{env, fs, io};

use anyhow::{Context, Result};
use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::{BertModel, Config};

/// Loads the model in the folder that the first argument names. For each line of input, it embeds
/// one batch of random tokens and prints the batch's shape and the first value of its embedding.
pub fn serve() -> Result<()> {
    let usage = "name a folder with all-MiniLM-L6-v2's config.json and model.safetensors";
    let folder = PathBuf::from(env::args_os().nth(1).context(usage)?);
    // The benchmark counts memory from here, so nothing is loaded before the first request.
    println!();
    let mut requests = io::stdin().lines().peekable();
    requests.peek();
    let config: Config =
        serde_json::from_slice(&fs::read(folder.join("config.json")).context(usage)?)?;
    let weights = candle_core::safetensors::load(folder.join("model.safetensors"), &Device::Cpu)?;
    let model =
        BertModel::load(VarBuilder::from_tensors(weights, DType::F32, &Device::Cpu), &config)?;

    let mut random = fastrand::Rng::with_seed(7);
    for line in requests {
        line?;
        let (batch, length) = (random.usize(1..=32), random.usize(16..=192));
        let tokens = (0..batch * length).map(|_| random.u32(..config.vocab_size as u32)).collect();
        let tokens = Tensor::from_vec(tokens, (batch, length), &Device::Cpu)?;
        let embeddings = model.forward(&tokens, &tokens.zeros_like()?, None)?.mean(1)?;
        println!("{batch} x {length}: {}", embeddings.get(0)?.get(0)?.to_scalar::<f32>()?);
    }
    Ok(())
}
