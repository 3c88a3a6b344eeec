//! The kernels of `kernels/jpeg`, on the host and on a GPU.

use fastrand::Rng;
use std::sync::Arc;

use super::any_jpeg;
use super::damage::damaged_file;
use super::encoder::{END, Jpeg};
use crate::backend::cuda::ContextGuard;
use crate::backend::cuda::jpeg::JpegDecoder;
use crate::backend::cuda::jpeg::file::{File, Header};
use crate::backend::cuda::jpeg::scans::{Candidate, Launch, Scans, decode_in_groups};
use crate::base::workers::Workers;
use crate::frame::Location;
use crate::frame::jpeg::Baseline;
use crate::tests::generate::{Shot, cases, for_all};
use crate::tests::host_kernel::{self, LAUNCH, aligned};
use crate::tests::{convert, engine, recipe};
use crate::*;

/// Where the kernels run.
struct Machine {
    engine: Engine,
    gpu: Option<JpegDecoder>,
    workers: Workers,
    /// The memory of the files that were decoded last.
    kept: Box<dyn std::any::Any>,
}

impl Machine {
    fn new(backend: Backend) -> Self {
        let engine = engine(backend);
        Self {
            gpu: engine.stream().map(|it| JpegDecoder::new(Arc::new(ContextGuard::new(it.clone())))),
            engine,
            workers: Workers::new(2),
            kept: Box::new(()),
        }
    }

    /// A frame for each file that is not left to the CPU. They are valid until the next call.
    fn decode(&mut self, files: &[Vec<u8>]) -> Vec<Option<Frame<'static>>> {
        let candidate = |file| match &self.gpu {
            Some(gpu) => gpu.candidate(file),
            None => Candidate::new(Arc::new(Header::new(Baseline::read(file)?)), file),
        };
        let (places, candidates): (Vec<_>, Vec<_>) =
            files.iter().enumerate().filter_map(|(place, file)| Some((place, candidate(file)?))).unzip();
        let planes;
        (planes, self.kept) = match &self.gpu {
            Some(gpu) => {
                let jpegs = gpu.decode(&candidates, &self.workers).unwrap();
                (jpegs.iter().map(|jpeg| Some(jpeg.as_ref()?.plane)).collect(), Box::new(jpegs) as _)
            }
            None => {
                let mut kept = Vec::new();
                let planes = decode_in_groups(&candidates, |group| Ok(decode_on_host(group, &self.workers, &mut kept)));
                (planes.unwrap(), Box::new(kept) as _)
            }
        };
        let mut frames = vec![None; files.len()];
        for ((place, candidate), plane) in places.into_iter().zip(&candidates).zip(planes) {
            frames[place] = plane.map(|plane| candidate.header.baseline.frame(plane, "", None).unwrap());
        }
        frames
    }

    fn convert<'a>(&mut self, recipe: &Recipe, entries: impl IntoIterator<Item = Entry<'a>>) -> Vec<u8> {
        let (batch, mut tensor) = (self.engine.plan(recipe, entries).unwrap(), Tensor::new());
        if self.gpu.is_none() {
            return host_kernel::run(&batch).0.to_vec();
        }
        self.engine.run(&batch, &mut tensor).unwrap();
        tensor.data().into()
    }

    /// Returns how many of the files it took.
    fn check_pixels(&mut self, files: &[Vec<u8>]) -> usize {
        let as_stored = recipe("resize_mode:=none layout:=nhwc dtype:=uint8");
        let frames = self.decode(files);
        for (file, frame) in files.iter().zip(&frames) {
            let Some(frame) = *frame else { continue };
            let image = Image::decode("", file, None).unwrap_or_else(|error| panic!("{error}: {file:02x?}"));
            assert!(
                self.convert(&as_stored, [frame.into()]) == convert(&as_stored, image.frame()).data(),
                "{file:02x?}"
            );
        }
        frames.iter().flatten().count()
    }
}

/// Does what the decoder does with a group. The host stands in for the device, and `buffers` gets the result.
fn decode_on_host(files: &[Candidate], workers: &Workers, buffers: &mut Vec<Aligned>) -> Vec<Option<Plane<'static>>> {
    let mut host = aligned(Scans::most_host_bytes(files));
    let scans = Scans::pack(files, &mut host, workers);
    let (mut kept, mut scratch) = (aligned(scans.kept_bytes), aligned(scans.scratch_bytes));
    let address = kept.as_mut_ptr() as u64;
    scans.describe(&mut host, address, scratch.as_mut_ptr() as u64);
    scans.uploads.iter().for_each(|bytes| kept[bytes.clone()].copy_from_slice(&host[bytes.clone()]));
    kept[scans.ends.start..].fill(0);
    scratch[..scans.state_bytes].fill(0);
    for Launch { stage, level, threads } in scans.launches() {
        let (file_bytes, count, stride) = (size_of::<File>(), scans.count() as u32, (1 << 31) - 1);
        assert!((LAUNCH.jpeg_scans)(stage as u32, kept.as_ptr(), file_bytes, count, level, threads, stride));
    }
    host[scans.ends.clone()].copy_from_slice(&kept[scans.ends.clone()]);
    let mut planes = vec![None; files.len()];
    for (place, offset) in scans.whole_files(files, &host) {
        planes[place] = Some(Plane { location: Location::Jpeg(address + offset), ..Plane::default() });
    }
    buffers.push(kept);
    planes
}

/// None of them may be left to the CPU, with any of the endings that cameras give them.
fn check_whole_files(machine: &mut Machine, batches: usize) {
    let mut rng = Rng::with_seed(1);
    for _ in 0..batches {
        let jpegs: Vec<_> = (0..rng.usize(1..20)).map(|_| any_jpeg(&mut rng)).collect();
        let mut files: Vec<_> = jpegs.iter().map(Jpeg::encode).collect();
        let endings = [vec![], vec![0; 3000], [&END[..], &[7; 200_000]].concat(), [&[0; 99][..], &END].concat()];
        let quirky = [&files[0][..files[0].len() - END.len()], &endings[rng.usize(..endings.len())]].concat();
        files.splice(..0, Image::decode("", &quirky, None).is_ok().then_some(quirky));
        assert_eq!(machine.check_pixels(&files), files.len(), "{jpegs:#?}");
    }
}

/// Only what is read becomes pixels, so every kind of recipe must find all that it reads.
fn check_recipes(machine: &mut Machine, count: u32) {
    let mut rng = Rng::with_seed(2);
    for_all(count, cases(), |(shot, options): (Shot, RecipeOptions)| {
        if shot.width < 5 {
            return;
        }
        let (width, height) = (f64::from(shot.width), f64::from(shot.height));
        let jpeg = Jpeg::draw([shot.width as usize, shot.height as usize], &mut rng);
        // The second file has another sampling, and must share the launches all the same.
        let files = [jpeg, Jpeg { is_gray: jpeg.is_gray, ..Jpeg::draw(jpeg.size, &mut rng) }].map(|it| it.encode());
        let is_mosaic = jpeg.is_gray && shot.height > 3 && rng.bool();
        let input_encoding = Encoding::named("bayer_grbg8").filter(|_| is_mosaic);
        let recipe = Recipe::new(RecipeOptions { input_encoding, batch_size: 0, ..options }).unwrap();
        let mut corner = || [rng.f64() * width, rng.f64() * height];
        let boxes =
            [(); 2].map(|()| [corner(), corner()]).map(|[[a, b], [c, d]]| [a.min(c), b.min(d), a.max(c), b.max(d)]);
        let has_boxes = recipe.fixed_size().is_some() && rng.u8(..3) == 0;
        let entry = |frame| if has_boxes { shot.with(frame).with_boxes(&boxes) } else { shot.with(frame) };

        let images = files.each_ref().map(|file| Image::decode("", file, None).unwrap());
        let expected = images.each_ref().map(|image| convert(&recipe, entry(image.frame())).data().to_vec());
        let frames = machine.decode(&files);
        let found = machine.convert(&recipe, frames.into_iter().map(|frame| entry(frame.unwrap())));
        assert!(found == expected.concat(), "{jpeg:?} {boxes:?} {has_boxes}");
    });
}

/// A file that the kernels take must give the CPU's pixels. Any other gets the CPU's own verdict.
fn check_damaged_files(machine: &mut Machine, count: usize, seed: u64) {
    let (mut rng, mut taken, mut accepted) = (Rng::with_seed(seed), 0, 0);
    for _ in 0..count / 100 {
        let files: Vec<_> = (0..100).map(|_| damaged_file(&mut rng)).collect();
        taken += machine.check_pixels(&files);
        accepted += files.iter().filter(|file| Image::decode("", file, None).is_ok()).count();
    }
    println!("Of {count} damaged files the CPU accepts {accepted}, and the kernels take {taken} of those.");
    assert!((count / 5..count * 4 / 5).contains(&accepted) && taken > accepted * 4 / 5);
}

#[test]
fn whole_files_are_taken_on_the_host() {
    check_whole_files(&mut Machine::new(Backend::Cpu), 100);
}

#[test]
fn every_recipe_finds_its_pixels_on_the_host() {
    check_recipes(&mut Machine::new(Backend::Cpu), 1000);
}

#[test]
fn damaged_files_agree_on_the_host() {
    check_damaged_files(&mut Machine::new(Backend::Cpu), 10_000, 3);
}

#[test]
#[ignore = "needs a GPU"]
fn the_gpu_agrees_with_the_cpu() {
    let mut machine = Machine::new(Backend::Cuda);
    check_whole_files(&mut machine, 40);
    check_recipes(&mut machine, 300);
    check_damaged_files(&mut machine, 2000, 4);
}

#[test]
#[ignore = "needs a GPU"]
fn a_hundred_thousand_damaged_files_agree_on_the_gpu() {
    check_damaged_files(&mut Machine::new(Backend::Cuda), 100_000, 5);
}
