//! Holds the manual's tables to the code.

use image_to_tensor::params::{PRESETS, Parameters};
use image_to_tensor::settings::{CameraOptions, InputOptions, Settings};
use image_to_tensor::*;

fn path(name: &str) -> String {
    format!("{}/docs/{name}.md", env!("CARGO_MANIFEST_DIR"))
}

fn page(name: &str) -> String {
    std::fs::read_to_string(path(name)).unwrap()
}

fn table(parameters: &dyn Parameters) -> String {
    let row = |(descriptor, default): (&params::Descriptor, params::Value)| {
        let values = match descriptor.name {
            "input_encoding" => "auto, or an [encoding](#encodings)".into(),
            _ => descriptor.expected().replace("one of ", ""),
        };
        let (default, live) = (default.to_string(), if descriptor.live { "yes" } else { "no" });
        let default = if default == r#""""# { default } else { default.replace('"', "") };
        format!("| `{}` | `{default}` | {values} | {live} | {} |\n", descriptor.name, descriptor.description)
    };
    let rows: String = parameters.values().into_iter().map(row).collect();
    format!("| Name | Default | Values | Live | Meaning |\n|---|---|---|---|---|\n{rows}\n")
}

#[test]
fn the_parameter_tables_are_the_declared_ones() {
    let groups: [&dyn Parameters; 5] = [
        &RecipeOptions::default(),
        &CameraOptions::default(),
        &InputOptions::default(),
        &EngineOptions::default(),
        &ImageOptions::default(),
    ];
    let mut expected = page("node");
    for table in groups.map(table) {
        // A table is known by its heading and its first parameter.
        let heading = &table[..table.find("` |").unwrap()];
        let start = expected.find(heading).unwrap_or_else(|| panic!("docs/node.md should have:\n\n{table}"));
        let end = start + expected[start..].find("\n\n").unwrap() + 2;
        expected.replace_range(start..end, &table);
    }
    if std::env::var_os("UPDATE_FILES").is_some() {
        std::fs::write(path("node"), &expected).unwrap();
    }
    assert!(page("node") == expected, "docs/node.md is out of date: run this test with UPDATE_FILES=1");
}

#[test]
fn a_groups_parameters_are_listed() {
    for params::Descriptor { name, .. } in Settings::default().camera_descriptors() {
        assert!(page("rigs").contains(&format!("`{name}`")), "{name}");
    }
}

#[test]
fn every_preset_and_encoding_is_listed() {
    for (name, _) in PRESETS {
        assert!(page("presets").contains(&format!("| `{name}` |")), "{name}");
    }
    for encoding in Encoding::ALL {
        assert!(page("node").contains(&format!("`{encoding}`")), "{encoding}");
    }
}
