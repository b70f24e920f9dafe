//! The server on Tenure. The first two lines are all that it takes.

#[global_allocator]
static GLOBAL: tenure::Tenure = tenure::Tenure;

fn main() -> anyhow::Result<()> {
    tenure_candle::serve()?;
    eprintln!("{:#?}", GLOBAL.statistics());
    Ok(())
}
