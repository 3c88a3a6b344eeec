//! Times the library against its compiled peers, and prints a line of JSON for each result.
//!
//! Usage: `image_to_tensor_benches cpu`, or `image_to_tensor_benches gpu PEERS_LIBRARY FILE.jpg`.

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
        [path, peers, photograph] if path == "gpu" => gpu::run(peers.as_ref(), photograph.as_ref()),
        _ => bail!("the arguments are `cpu`, or `gpu PEERS_LIBRARY FILE.jpg`"),
    }
}
