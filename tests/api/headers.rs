//! Holds the C headers to the Rust that they declare.

use std::path::Path;

use cbindgen::{Config, DocumentationStyle, EnumConfig, ExportConfig, Language};

/// Whether the header is what cbindgen makes of the sources. It is written first only if `UPDATE_FILES` is set.
fn is_current(header: &str, sources: &[&str], preamble: &str, defined_elsewhere: &[&str]) -> bool {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = Config {
        header: Some(format!("// Written by cbindgen from {}. The library's tests keep it up to date.", sources[0])),
        after_includes: Some(preamble.to_string()).filter(|text| !text.is_empty()),
        language: Language::C,
        cpp_compat: true,
        pragma_once: true,
        usize_is_size_t: true,
        documentation_style: DocumentationStyle::C99,
        line_length: 120,
        export: ExportConfig {
            prefix: Some("Itt".into()),
            exclude: defined_elsewhere.iter().map(ToString::to_string).collect(),
            ..Default::default()
        },
        enumeration: EnumConfig { prefix_with_name: true, ..Default::default() },
        ..Default::default()
    };
    let builder =
        sources.iter().fold(cbindgen::Builder::new().with_config(config), |it, file| it.with_src(root.join(file)));
    let mut expected = Vec::new();
    builder.generate().unwrap().write(&mut expected);
    if std::env::var_os("UPDATE_FILES").is_some() {
        std::fs::write(root.join(header), &expected).unwrap();
    }
    std::fs::read(root.join(header)).unwrap() == expected
}

#[test]
fn the_c_headers_are_up_to_date() {
    let engine_header = "bindings/cpp/include/image_to_tensor/engine.h";
    let is_engine_current = is_current(engine_header, &["src/ffi/mod.rs", "src/plan/geometry.rs"], "", &[]);
    let sources = ["src/ros/component.rs", "src/ros/host/container/interface.rs", "src/ffi/mod.rs"];
    let declared = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(engine_header)).unwrap();
    let words = declared.split(|it: char| !it.is_alphanumeric() && it != '_');
    let excluded: Vec<_> =
        words.filter_map(|word| word.strip_prefix("Itt").or(word.starts_with("itt_").then_some(word))).collect();
    let is_node_current =
        is_current("bindings/cpp/src/node.h", &sources, "\n#include <image_to_tensor/engine.h>", &excluded);
    assert!(is_engine_current && is_node_current, "the headers are out of date: run this test with UPDATE_FILES=1");
}
