//! Holds the C headers to the Rust that they declare.

use std::path::Path;

use cbindgen::{Config, DocumentationStyle, EnumConfig, ExportConfig, Language};

/// Writes the header, and says whether that changed it.
fn write(header: &str, sources: &[&str], preamble: &str, defined_elsewhere: &[&str]) -> bool {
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
    builder.generate().unwrap().write_to_file(root.join(header))
}

#[test]
fn the_c_headers_are_up_to_date() {
    let engine_changed =
        write("bindings/cpp/include/image_to_tensor/engine.h", &["src/ffi/mod.rs", "src/plan/geometry.rs"], "", &[]);
    let sources = ["src/ros/component.rs", "src/ros/host/container/interface.rs", "src/ffi/mod.rs"];
    let engine = ["Failure", "Pixels", "Memory", "Converter", "Description", "Setting", "SettingKind", "Target"];
    let engine = [&engine[..], &["Input", "Placed", "Calibration", "CameraInfo"]].concat();
    let functions = ["failure_message", "failure_free", "converter_new", "converter_free", "converter_is_on_gpu"];
    let functions = [
        &functions[..],
        &["convert", "point_to_source", "box_to_source", "point_to_raw", "box_to_raw"],
        &["calibration_new", "calibration_read", "calibration_free"],
    ]
    .concat();
    let functions: Vec<_> = functions.iter().map(|name| format!("itt_{name}")).collect();
    let excluded: Vec<_> = engine.into_iter().chain(functions.iter().map(String::as_str)).collect();
    let node_changed = write("bindings/cpp/src/node.h", &sources, "\n#include <image_to_tensor/engine.h>", &excluded);
    assert!(!engine_changed && !node_changed, "the headers were out of date, and have been written anew: commit them");
}
