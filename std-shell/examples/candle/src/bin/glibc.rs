//! The server on the system's allocator.

fn main() -> anyhow::Result<()> {
    tenure_candle::serve()
}
