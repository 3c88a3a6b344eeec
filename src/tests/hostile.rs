//! Arbitrary input gives errors, never panics.

use proptest::prelude::*;
use proptest::sample::select;

use super::generate::{for_all, recipes};
use super::support::{load_text, png};
use super::{engine, noise};
use crate::params::Parameters;
use crate::*;

fn number() -> impl Strategy<Value = u32> {
    prop_oneof![6 => 0..12_u32, 1 => select(vec![16_384, 16_385, u32::MAX, 1 << 31]), 1 => any::<u32>()]
}

#[test]
fn any_image_fields_give_a_tensor_or_an_error() {
    let names: Vec<_> = Encoding::ALL.iter().map(|encoding| encoding.name().to_string()).collect();
    let labels = prop_oneof![4 => select(names), 1 => "(8U|16U|32F)C[0-5]", 1 => ".{0,8}"];
    let fields = ([number(), number()], prop_oneof![0..200_u32, number()], labels, any::<bool>(), 0..3000_usize);
    let (mut session, mut tensor, mut outcomes) = (Session::new(engine(Backend::Cpu)), Tensor::new(), [0; 2]);
    let overrides = prop::option::weighted(0.2, select(Encoding::ALL));
    for_all(
        5000,
        (fields, overrides, recipes()),
        |(([width, height], step, label, big_endian, bytes), wanted, options)| {
            let data = noise(bytes, 0);
            let frame = Frame::new(RawFrame { width, height, step, encoding: &label, big_endian, data: &data }, wanted);
            let result = frame.map_err(Error::from).and_then(|frame| {
                let recipe = Recipe::new(options)?;
                session.convert(&recipe, [frame], &mut tensor)
            });
            outcomes[usize::from(result.is_ok())] += 1;
        },
    );
    assert!(outcomes.iter().all(|&count| count > 200), "{outcomes:?}");
}

#[test]
fn any_damage_to_a_png_gives_an_image_or_an_error() {
    let file = png([9, 7], png::ColorType::Rgb, png::BitDepth::Eight, &noise(189, 0));
    let (whole, mut outcomes) = (Image::decode("png", &file, None).unwrap(), [0; 2]);
    for_all(2000, (0..file.len(), any::<u8>(), 0..file.len() * 2), |(position, byte, length)| {
        let mut file = file.clone();
        file[position] = byte;
        file.truncate(length);
        let decoded = Image::decode("png", &file, None);
        outcomes[usize::from(decoded.is_ok())] += 1;
        // Checksums cover every byte that the pixels depend on.
        assert!(decoded.iter().all(|image| image.data() == whole.data()));
    });
    assert!(outcomes[0] > 1000 && outcomes[1] > 0, "{outcomes:?}");
}

#[test]
fn any_parameter_text_gives_a_working_recipe_or_an_error() {
    let names: Vec<_> = RecipeOptions::default().descriptors().iter().map(|descriptor| descriptor.name).collect();
    let scalar =
        "-?[0-9]{1,3}(\\.[0-9])?|-?1e-?[0-9]{1,3}|\\.nan|\\.inf|~|true|gray|uint8|none|[!&*\\[\\]{}:,'\"a-z -]{0,6}";
    let value = prop_oneof![3 => scalar, 1 => prop::collection::vec(scalar, 0..5).prop_map(|items| format!("[{}]", items.join(",")))];
    let lines = prop::collection::vec((select(names), value), 0..3).prop_map(|lines| {
        lines
            .iter()
            .fold("/**:\n ros__parameters:\n".to_string(), |text, (name, value)| text + &format!("  {name}: {value}\n"))
    });
    let (mut engine, mut tensor, mut outcomes) = (engine(Backend::Cpu), Tensor::new(), [0; 2]);
    for_all(2000, prop_oneof![4 => lines, 1 => "\\PC{0,60}"], |text| {
        let recipe = load_text(&text, "/node").map(|(options, _)| Recipe::new(options).unwrap());
        let frame = Frame::packed(3, 2, "mono8", &[0, 50, 100, 150, 200, 255]).unwrap();
        let is_converted = recipe.is_ok_and(|recipe| engine.convert(&recipe, [frame], &mut tensor).is_ok());
        outcomes[usize::from(is_converted)] += 1;
        if is_converted {
            assert!(tensor.floats().step_by(101).all(f32::is_finite), "{text}");
        }
    });
    assert!(outcomes.iter().all(|&count| count > 200), "{outcomes:?}");
}

#[test]
fn any_tensor_description_gives_an_image_or_an_error() {
    let sides = || prop_oneof![4 => 0..4_usize, 1 => any::<usize>()];
    let (mut engine, mut outcomes) = (engine(Backend::Cpu), [0; 2]);
    let described =
        ([sides(), sides(), sides(), sides()], select(Layout::ALL), select(ColorOrder::ALL), select(Dtype::ALL));
    for_all(
        5000,
        (described, any::<f64>(), [number(), number()], any::<bool>()),
        |(described, divide_by, [pad_left, content_width], remove_padding)| {
            let (shape, layout, color_order, dtype) = described;
            let letterboxes = vec![Letterbox { pad_left, content_width, content_height: 1, ..Default::default() }];
            let info = TensorInfo {
                shape,
                layout,
                color_order,
                dtype,
                divide_by,
                mean: vec![],
                std: vec![],
                letterboxes,
                ..Default::default()
            };
            let options = ImageOptions { remove_padding, ..Default::default() };
            outcomes[usize::from(engine.restore(&info, &noise(info.bytes().min(400), 0), 0, &options).is_ok())] += 1;
        },
    );
    assert!(outcomes.iter().all(|&count| count > 5), "{outcomes:?}");
}
