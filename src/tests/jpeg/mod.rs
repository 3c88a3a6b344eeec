//! The GPU's JPEG decoder is held to the CPU's, and that to libjpeg-turbo.

mod damage;
mod encoder;
#[cfg(feature = "cuda")]
mod kernels;

use std::fs;
use std::process::Command;

use fastrand::Rng;

use self::damage::damaged_file;
use self::encoder::Jpeg;
use crate::Image;
use crate::frame::jpeg::check_and_decode;

/// Mostly small, where the edges count, and now and then long enough for several levels of links.
fn any_jpeg(rng: &mut Rng) -> Jpeg {
    let most = if rng.u8(..25) == 0 { 700 } else { 70 };
    Jpeg::draw([rng.usize(5..most), rng.usize(1..most)], rng)
}

#[test]
fn one_reading_gives_the_pixels_and_the_verdict_of_two() {
    let mut rng = Rng::with_seed(6);
    for number in 0..20_000 {
        let file = if number % 20 == 0 { any_jpeg(&mut rng).encode() } else { damaged_file(&mut rng) };
        let [once, twice] = [Image::decode("", &file, None), check_and_decode(&file)].map(|it| Some(it.ok()?.data));
        assert!(once == twice, "{file:02x?}");
    }
}

#[test]
#[ignore = "needs Python with OpenCV"]
fn the_cpus_decoder_equals_libjpeg_turbo() {
    let (folder, mut rng) = (tempfile::tempdir().unwrap(), Rng::with_seed(0));
    for number in 0..1000 {
        let file = any_jpeg(&mut rng).encode();
        fs::write(folder.path().join(format!("{number}.rgb")), Image::decode("", &file, None).unwrap().data()).unwrap();
        fs::write(folder.path().join(format!("{number}.jpg")), file).unwrap();
    }
    let mut check = Command::new("python");
    check.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/test"));
    assert!(check.args(["-m", "support.check_jpegs"]).arg(folder.path()).status().unwrap().success());
}
