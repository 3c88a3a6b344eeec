//! Where an engine runs.

use crate::params::{choice, parameters};

choice! {
    /// What does the work. Every choice gives the same bits.
    Backend {
        /// The GPU if it works, or else the CPU, with a warning that gives the reason.
        Auto = "auto",
        /// The GPU, or an error.
        Cuda = "cuda",
        /// The CPU.
        Cpu = "cpu",
    }
}

parameters! {
    /// Where an [`Engine`](super::Engine) runs.
    pub struct EngineOptions {
        /// What does the work. `auto` takes the GPU if it works, and says why if not.
        fixed backend: Backend = Backend::Auto;
        /// The GPU's index, as CUDA counts them.
        fixed gpu: u32 = 0, 0..=255;
        /// CPU threads. 0 means one for the CPU back end, up to four to feed the GPU, and in the node one for each compressed camera.
        fixed threads: u32 = 0, 0..=256;
    }
}
