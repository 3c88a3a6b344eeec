//! The workloads of workloads.json, with random frames.

use anyhow::{Context, Result};
use image_to_tensor::params::{self, Node, Source};
use image_to_tensor::{Encoding, Frame, FrameFormat, Interpolation, Letterbox, Plan, Recipe};

/// Frames take turns until they fill this much, which is past any cache.
const ROTATED_BYTES: usize = 256 << 20;

/// A turn that is never timed. Its frames are smooth, so that results compare although peers sample a little differently.
pub const SMOOTH: usize = usize::MAX;

#[derive(serde::Deserialize)]
struct Description {
    name: String,
    size: [u32; 2],
    encoding: String,
    /// A preset, or `name:=value`.
    settings: Vec<String>,
    batch: usize,
    /// Of each frame: the rows that the result depends on, without what a crop leaves out.
    bytes_read: usize,
}

pub struct Workload {
    pub name: String,
    pub format: FrameFormat,
    pub recipe: Recipe,
    pub batch: usize,
    pub letterbox: Letterbox,
    /// The tensor's width and height.
    pub size: [usize; 2],
    /// Of the whole batch.
    pub bytes_read: usize,
    pixels: Vec<u8>,
    smooth: Vec<u8>,
}

impl Workload {
    pub fn all() -> Result<impl Iterator<Item = Result<Self>>> {
        Ok(serde_json::from_str::<Vec<Description>>(include_str!("../workloads.json"))?.into_iter().map(Self::new))
    }

    /// One frame, for a path that shows no floor.
    pub fn of_bgr(name: &str, size: [u32; 2], settings: &[&str]) -> Result<Self> {
        let settings = settings.iter().map(ToString::to_string).collect();
        Self::new(Description { name: name.into(), size, encoding: "bgr8".into(), settings, batch: 1, bytes_read: 0 })
    }

    fn new(
        Description { name, size: [width, height], encoding, settings, batch, bytes_read }: Description,
    ) -> Result<Self> {
        let source = |word: String| if word.contains(":=") { Source::Override(word) } else { Source::Preset(word) };
        let sources: Vec<_> = settings.into_iter().map(source).collect();
        let recipe = Recipe::new(params::load(&sources, Node::Named("/bench"), &mut drop)?)?;
        let format = FrameFormat::new(width, height, Encoding::named(&encoding).context("unknown encoding")?)?;
        let plan = Plan::new(&recipe, format)?;
        let mut pixels = vec![0; ROTATED_BYTES.next_multiple_of(format.packed_bytes() * batch)];
        fastrand::Rng::with_seed(0).fill(&mut pixels);
        let (row, lines) = (format.row_bytes() as usize, format.encoding().lines(height) as usize);
        let wave = |n: usize| {
            128.0
                + 100.0
                    * ((n % row) as f32 / 300.0
                        + (n / row % lines) as f32 / 200.0
                        + (n % row % format.encoding().pixel_bytes() as usize) as f32)
                        .sin()
        };
        let smooth = (0..format.packed_bytes()).map(|n| wave(n) as u8).collect::<Vec<_>>().repeat(batch);
        let size = plan.size().map(|side| side as usize);
        Ok(Self {
            name,
            format,
            recipe,
            batch,
            letterbox: plan.letterbox(),
            size,
            bytes_read: bytes_read * batch,
            pixels,
            smooth,
        })
    }

    /// How many different batches there are.
    pub fn turns(&self) -> usize {
        self.pixels.len() / (self.format.packed_bytes() * self.batch)
    }

    /// The pixels of one batch.
    pub fn bytes(&self, turn: usize) -> &[u8] {
        if turn == SMOOTH {
            return &self.smooth;
        }
        let bytes = self.format.packed_bytes() * self.batch;
        &self.pixels[turn % self.turns() * bytes..][..bytes]
    }

    pub fn frames(&self, turn: usize) -> impl Iterator<Item = Option<Frame<'_>>> {
        let (width, height, encoding) = (self.format.width(), self.format.height(), self.format.encoding().name());
        self.bytes(turn)
            .chunks(self.format.packed_bytes())
            .map(move |data| Frame::packed(width, height, encoding, data).ok())
    }

    pub fn content(&self) -> [usize; 2] {
        [self.letterbox.content_width as usize, self.letterbox.content_height as usize]
    }

    /// The part of the frame that the content shows: x, y, width, height.
    pub fn region(&self) -> [f64; 4] {
        let [left, top, right, bottom] =
            self.letterbox.box_to_source([0.0, 0.0, self.content()[0] as f64, self.content()[1] as f64]);
        [left, top, right - left, bottom - top]
    }

    /// Whether the filter widens as it shrinks. That workload is also the only one that normalises.
    pub fn is_antialiased(&self) -> bool {
        self.recipe.options().interpolation == Interpolation::PillowBilinear
    }

    /// value = pixel * gain + bias, for each channel.
    pub fn gain_and_bias(&self) -> [[f32; 3]; 2] {
        let options = self.recipe.options();
        let gain = [0, 1, 2].map(|channel| (1.0 / options.divide_by / options.std[channel]) as f32);
        [gain, [0, 1, 2].map(|channel| (-options.mean[channel] / options.std[channel]) as f32)]
    }

    /// The batch's content, without its padding.
    pub fn bytes_written(&self) -> usize {
        self.batch * self.content()[0] * self.content()[1] * 3 * self.recipe.options().dtype.size()
    }
}
