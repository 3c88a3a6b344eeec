//! A parameter file where there is no node, as in C++ and Python.

use image_to_tensor::params::{self, LoadError, Node, Source};
use image_to_tensor::settings::{LibrarySettings, Settings};
use image_to_tensor::*;

use crate::support::file;

fn load(sources: &[Source], node: Option<&str>) -> Result<LibrarySettings, LoadError> {
    LibrarySettings::load(sources, node, CalibrationFiles::default(), &mut drop)
}

#[test]
fn what_only_the_node_would_refuse_is_no_obstacle() {
    let robots = file("/**:\n  ros__parameters: {shared_memory: device, width: 32}");
    let sources = [Source::File(robots.path().into()), Source::Override("backend:=cpu".into())];
    assert!(params::load::<Settings>(&sources, Node::Named("/node"), &mut drop).is_err());
    let settings = load(&sources, None).unwrap();
    assert_eq!((settings.recipe().options().width, settings.engine().backend), (32, Backend::Cpu));
}

#[test]
fn an_error_has_its_origin_and_its_hint_as_data() {
    let two_nodes =
        file("/a/image_to_tensor:\n  ros__parameters: {width: 8}\n/b/image_to_tensor:\n  ros__parameters: {width: 9}");
    let sources = [Source::File(two_nodes.path().into())];
    assert_eq!(load(&sources, None).unwrap_err().hint, Some(Hint::NameTheNode));
    assert_eq!(load(&sources, Some("/b/image_to_tensor")).unwrap().recipe().options().width, 9);
    for rule in ["mean:=0.5", "crop:=[0,0,0,0]", "width:=0"] {
        let source = Source::Override(rule.into());
        let error = load(std::slice::from_ref(&source), None).unwrap_err();
        assert_eq!((error.origin, error.hint), (Some(source), None));
    }
}

#[test]
fn a_factor_in_place_of_a_divisor_is_warned_of() {
    let warnings = load(&[Source::Override("divide_by:=0.00392".into())], None).unwrap().recipe().warnings();
    assert!(matches!(&warnings[..], [only] if only.contains("set it to 255")), "{warnings:?}");
}
