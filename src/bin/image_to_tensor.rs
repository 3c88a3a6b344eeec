//! The offline tool.

fn main() -> std::process::ExitCode {
    #[cfg(feature = "tool")]
    return image_to_tensor::tool::main();
    #[cfg(not(feature = "tool"))]
    {
        eprintln!("This was built without the Cargo feature `tool`: add --features tool.");
        2.into()
    }
}
