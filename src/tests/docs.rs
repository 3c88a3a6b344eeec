//! Holds the manual's tables to the code.

use crate::params::{PRESETS, Parameters};
use crate::settings::{CameraOptions, InputOptions};
use crate::*;

fn page(name: &str) -> String {
    std::fs::read_to_string(format!("{}/docs/{name}.md", env!("CARGO_MANIFEST_DIR"))).unwrap()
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
    let missing: String = groups.into_iter().map(table).filter(|table| !page("node").contains(table)).collect();
    assert!(missing.is_empty(), "docs/node.md should have:\n\n{missing}");
}

#[test]
fn a_groups_parameters_are_listed() {
    for name in crate::recipe::CAMERA_PARAMETERS {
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
