//! Entries that bring a camera's message or a picture file in place of a frame.

use image_to_tensor::*;
use png::{BitDepth, ColorType};

use crate::support::{convert, cpu_engine, noise, png, recipe};

fn file(data: &[u8]) -> Picture<'_, '_> {
    Picture::Compressed { format: "png", data }
}

#[test]
fn files_and_messages_give_the_tensor_of_their_pixels_on_any_number_of_threads() {
    let (recipe, data) = (recipe("width:=8 height:=8"), noise(6 * 4 * 3, 1));
    let compressed = png([6, 4], ColorType::Rgb, BitDepth::Eight, &data);
    let raw = RawFrame { width: 6, height: 4, step: 18, encoding: "rgb8", big_endian: false, data: &data };
    let expected = convert(&recipe, Frame::new(raw, None).unwrap()).data().repeat(4);
    for threads in [1, 3] {
        let engine = Engine::new(&EngineOptions { backend: Backend::Cpu, threads, ..Default::default() }).unwrap();
        let pictures = [file(&compressed), Picture::Raw(raw), file(&compressed), file(&compressed)];
        let (decoded, mut tensor) = (Decoded::several(4), Tensor::new());
        let entries = pictures.into_iter().zip(&decoded).map(|(picture, decoded)| Entry::of_picture(picture, decoded));
        Session::new(engine).convert(&recipe, entries, &mut tensor).unwrap();
        assert!(tensor.data() == expected);
        assert_eq!(Vec::from_iter(decoded.iter().map(Decoded::is_filled)), [true, false, true, true]);
    }
}

#[test]
fn a_damaged_file_costs_only_its_own_entry_although_it_was_decoded_ahead() {
    let (mut session, recipe) = (Session::new(cpu_engine()), recipe("width:=8 height:=8"));
    let whole = png([6, 4], ColorType::Grayscale, BitDepth::Eight, &noise(24, 1));
    let decoded = Decoded::several(2);
    let entries = [Entry::of_picture(file(&whole[..50]), &decoded[0]), Entry::of_picture(file(&whole), &decoded[1])];
    session.engine().decoder().with_threads(2).decode(&recipe, &entries);
    let judged = session.plan_each(&recipe, entries.map(Ok).into());
    assert!(matches!(&judged.verdicts[..], [Err(Error::Frame(_)), Ok(_)]));
    assert_eq!(Vec::from_iter(judged.batches.unwrap()[0].frames()), [None, Some(1)]);
}

#[test]
fn too_many_files_are_refused_before_any_is_decoded() {
    let whole = png([1, 1], ColorType::Grayscale, BitDepth::Eight, &[0]);
    let decoded = Decoded::several(limits::BATCH + 1);
    let entries = decoded.iter().map(|decoded| Entry::of_picture(file(&whole), decoded));
    assert!(matches!(cpu_engine().plan(&Recipe::default(), entries), Err(Error::BatchSize(_))));
    assert!(!decoded.iter().any(Decoded::is_filled));
}
