//! Times the library against its compiled peers, and prints a line of JSON for each result.
//!
//! Usage: `image_to_tensor_benches` with `cpu`, `gpu PEERS_LIBRARY` or `jpeg PEERS_LIBRARY FILE.jpg...`.

mod cpu;
mod gpu;
mod timing;
mod workload;

use anyhow::{Result, bail};
use workload::Workload;

fn main() -> Result<()> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [path] if path == "cpu" => {
            let mut cpu = cpu::Cpu::new()?;
            Workload::all()?.try_for_each(|workload| cpu.run(&workload?))
        }
        [path, peers] if path == "gpu" => gpu::run(peers.as_ref()),
        [path, peers, files @ ..] if path == "jpeg" => gpu::run_jpegs(peers.as_ref(), files),
        _ => bail!("the arguments are `cpu`, `gpu PEERS_LIBRARY` or `jpeg PEERS_LIBRARY FILE.jpg...`"),
    }
}
