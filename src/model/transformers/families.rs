//! The image processors of Transformers: what each assumes, and the steps that it takes.

use serde_json::{Map, Value};

use super::resizing::*;
use super::steps::*;
use crate::model::config::Config;
use crate::model::{Imported, ProcessorBackend, Result};
use crate::recipe::{Interpolation, RecipeOptions, ResizeMode, Rounding};

pub(super) struct ProcessorFamily {
    /// The class's name, before `ImageProcessor`.
    pub name: &'static str,
    /// The models that use it, where their files name no processor.
    pub model_types: &'static str,
    /// JSON objects, of which later ones win.
    defaults: &'static [&'static str],
    /// The first is the resize.
    steps: &'static [ProcessorStep],
    has_pillow_form: bool,
}

impl ProcessorFamily {
    /// For a processor that has only a torchvision form.
    const fn without_pillow(self) -> Self {
        Self { has_pillow_form: false, ..self }
    }

    pub fn import(&self, mut config: Config, backend: ProcessorBackend) -> Result<Imported> {
        let parse = |text: &&str| serde_json::from_str::<Map<_, Value>>(text).expect("a test reads the whole table");
        config.defaults = [COMMON].iter().chain(self.defaults).flat_map(parse).collect();
        let mut options = RecipeOptions { resize_mode: ResizeMode::None, ..Default::default() };
        let (resize, later_steps) = self.steps.split_first().expect("every family has steps");
        if config.is_on("do_resize")? {
            options.interpolation = filter(&config)?;
            resize(&config, &mut options)?;
        }
        later_steps.iter().try_for_each(|step| step(&config, &mut options))?;
        let is_pillows = self.has_pillow_form && backend == ProcessorBackend::Pil;
        if !is_pillows {
            if self.name == "DPT" && config.is_on("do_center_crop")? {
                return config.refuse("do_center_crop", "only the torchvision form of this processor crops");
            }
            use_torchvision(&mut options);
        }
        let library = if is_pillows { "Pillow" } else { "torchvision" };
        Imported::new(options, format!("Equal to Transformers' {library}-backed {} image processor.", self.name))
    }
}

/// The steps are written for the Pillow forms. The others differ in their filters, and in how they pad a crop.
fn use_torchvision(options: &mut RecipeOptions) {
    options.interpolation = match options.interpolation {
        Interpolation::PillowNearest => Interpolation::NearestExact,
        Interpolation::PillowBilinear => Interpolation::TorchBilinear,
        Interpolation::PillowBicubic => Interpolation::TorchBicubic,
        other => other,
    };
    if options.crop_rounding == Rounding::Floor {
        options.crop_rounding = Rounding::TowardZero;
    }
}

/// What every family assumes unless it says otherwise. The factor is 1 / 255.
const COMMON: &str = r#"{"do_resize": true, "default_to_square": true, "resample": 3, "do_rescale": true,
    "rescale_factor": 0.00392156862745098, "do_normalize": true}"#;
const HALVES: &str = r#"{"image_mean": 0.5, "image_std": 0.5}"#;
const IMAGENET: &str = r#"{"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}"#;
const OPENAI: &str =
    r#"{"image_mean": [0.48145466, 0.4578275, 0.40821073], "image_std": [0.26862954, 0.26130258, 0.27577711]}"#;
const BILINEAR: &str = r#"{"resample": 2}"#;
const SQUARE_224: &str = r#"{"size": [224, 224]}"#;
const BY_EDGE: &str = r#"{"default_to_square": false}"#;
const EDGE_224: &str = r#"{"size": {"shortest_edge": 224}, "default_to_square": false}"#;
const EDGE_256: &str = r#"{"size": {"shortest_edge": 256}, "default_to_square": false}"#;
const EDGES_800: &str = r#"{"size": {"shortest_edge": 800, "longest_edge": 1333}, "default_to_square": false}"#;
const CROP_224: &str = r#"{"do_center_crop": true, "crop_size": 224}"#;
const DIVISOR_32: &str = r#"{"size_divisor": 32}"#;
const DETR: &[&str] = &[IMAGENET, BILINEAR, EDGES_800, r#"{"max_size": 1333, "pad_and_return_pixel_mask": true}"#];
const DPT: &[&str] = &[HALVES, r#"{"size": [384, 384], "ensure_multiple_of": 1}"#];
const MASKFORMER: &[&str] = &[IMAGENET, BILINEAR, EDGES_800, DIVISOR_32];

const ALL_STEPS: &[ProcessorStep] = &[resize, crop, rescale, normalize, pad];
const UNPADDED: &[ProcessorStep] = &[resize, crop, rescale, normalize];
const UNCROPPED: &[ProcessorStep] = &[resize, rescale, normalize];
const DETR_STEPS: &[ProcessorStep] = &[resize_as_detr, rescale, normalize, pad_as_detr];
const DPT_STEPS: &[ProcessorStep] = &[resize_as_dpt, rescale, normalize, pad_as_dpt];
const MASKFORMER_STEPS: &[ProcessorStep] = &[resize_as_maskformer, rescale, normalize, pad_to_size];

const fn family(
    name: &'static str,
    model_types: &'static str,
    defaults: &'static [&'static str],
    steps: &'static [ProcessorStep],
) -> ProcessorFamily {
    ProcessorFamily { name, model_types, defaults, steps, has_pillow_form: true }
}

#[rustfmt::skip]
pub(super) const FAMILIES: &[ProcessorFamily] = &[
    // Classification and backbones.
    family("Beit", "beit data2vec-vision", &[HALVES, SQUARE_224, r#"{"crop_size": 224}"#], UNPADDED),
    family("Bit", "bit dinov2 focalnet hiera pixio", &[OPENAI, EDGE_224, CROP_224], ALL_STEPS),
    family("Blip", "blip blip-2 instructblip", &[OPENAI, r#"{"size": [384, 384]}"#], ALL_STEPS),
    family("ChineseCLIP", "chinese_clip", &[OPENAI, EDGE_224, CROP_224], ALL_STEPS),
    family("CLIP", "clip aimv2 aimv2_vision_model altclip florence2 git groupvit kosmos-2 metaclip_2 mlcd vipllava xclip",
        &[OPENAI, EDGE_224, CROP_224], &[resize_as_clip, crop, rescale, normalize, pad]),
    family("ConvNext", "convnext convnextv2 cvt regnet resnet",
        &[HALVES, BY_EDGE, r#"{"size": {"shortest_edge": 384}, "crop_pct": 0.875}"#],
        &[resize_as_convnext, crop, rescale, normalize]),
    family("DeiT", "deit", &[HALVES, CROP_224, r#"{"size": [256, 256]}"#], ALL_STEPS),
    family("DINOv3ViT", "dinov3_vit", &[IMAGENET, BILINEAR, SQUARE_224], &[resize_as_dinov3, crop, rescale, normalize])
        .without_pillow(),
    family("EfficientNet", "efficientnet align", &[HALVES, r#"{"size": [346, 346], "crop_size": 289, "include_top": true}"#],
        &[resize, crop, rescale, normalize, adjust_as_efficientnet]),
    family("Gemma3", "gemma3 shieldgemma2 t5gemma2 t5gemma2_encoder", &[HALVES, BILINEAR, SQUARE_224], UNCROPPED),
    family("Levit", "levit", &[IMAGENET, EDGE_224, CROP_224], &[resize_as_levit, crop, rescale, normalize, pad]),
    family("MobileNetV1", "mobilenet_v1", &[HALVES, BILINEAR, EDGE_256, CROP_224], ALL_STEPS),
    family("MobileNetV2", "mobilenet_v2", &[HALVES, BILINEAR, EDGE_256, CROP_224], UNPADDED),
    family("MobileViT", "mobilevit mobilevitv2",
        &[EDGE_224, r#"{"do_center_crop": true, "crop_size": 256, "do_flip_channel_order": true}"#],
        &[resize, rescale, crop, flip_channels]),
    family("PoolFormer", "poolformer", &[IMAGENET, EDGE_224, CROP_224, r#"{"crop_pct": 0.9}"#],
        &[resize_as_poolformer, crop, rescale, normalize, pad]),
    family("Pvt", "pvt pvt_v2", &[IMAGENET, SQUARE_224], ALL_STEPS),
    family("Siglip", "siglip colpali gemma3n paligemma", &[HALVES, SQUARE_224, BY_EDGE], ALL_STEPS),
    family("TextNet", "textnet", &[IMAGENET, BILINEAR, BY_EDGE, DIVISOR_32, r#"{"size": {"shortest_edge": 640}, "crop_size": 224}"#],
        &[resize_as_textnet, crop, rescale, normalize]),
    family("Tipsv2", "tipsv2", &[BILINEAR, r#"{"size": [448, 448], "do_normalize": false}"#], ALL_STEPS).without_pillow(),
    family("ViT", "vit clipseg dinat ijepa mgp-str swiftformer swin swinv2 trocr vit_mae vit_msn",
        &[HALVES, BILINEAR, SQUARE_224], ALL_STEPS),

    // Detection.
    family("ConditionalDetr", "conditional_detr", DETR, DETR_STEPS),
    family("DeformableDetr", "deformable_detr lw_detr", DETR, DETR_STEPS),
    family("Detr", "detr omdet-turbo table-transformer", DETR, DETR_STEPS),
    family("GroundingDino", "grounding-dino mm-grounding-dino", DETR, DETR_STEPS),
    family("OwlViT", "owlvit", &[OPENAI, r#"{"size": [768, 768], "crop_size": 768}"#],
        &[resize, crop, rescale_as_owlvit, normalize, pad]),
    family("RfDetr", "rf_detr", DETR, &[resize_as_rf_detr, rescale, normalize, pad_as_detr]).without_pillow(),
    family("RTDetr", "rt_detr deimv2", &[IMAGENET, BILINEAR, BY_EDGE, r#"{"size": [640, 640], "do_normalize": false}"#],
        &[resize_within_bounds, rescale, normalize, pad]),
    family("Yolos", "yolos", DETR, &[resize_as_yolos, rescale, normalize, pad_as_detr]),

    // Segmentation.
    family("Eomt", "eomt eomt_dinov3", &[IMAGENET, BILINEAR, BY_EDGE, r#"{"size": {"shortest_edge": 640, "longest_edge": 640}}"#],
        &[resize, pad_as_eomt, rescale, normalize]),
    family("Mask2Former", "mask2former", MASKFORMER, MASKFORMER_STEPS),
    family("MaskFormer", "maskformer", MASKFORMER, MASKFORMER_STEPS),
    family("OneFormer", "oneformer", &[IMAGENET, BILINEAR, EDGES_800], UNCROPPED),
    family("Sam", "sam sam_hq", &[IMAGENET, BILINEAR, r#"{"size": {"longest_edge": 1024}, "do_pad": true, "pad_size": 1024}"#],
        &[resize_as_sam, crop, rescale, normalize, pad]),
    family("Sam2", "sam2 edgetam sam2_video", &[IMAGENET, BILINEAR, r#"{"size": [1024, 1024]}"#], ALL_STEPS).without_pillow(),
    family("Sam3", "sam3 sam3_lite_text sam3_tracker sam3_tracker_video sam3_video",
        &[HALVES, BILINEAR, r#"{"size": [1008, 1008]}"#], ALL_STEPS).without_pillow(),
    family("Segformer", "segformer upernet", &[IMAGENET, BILINEAR, r#"{"size": [512, 512]}"#], UNCROPPED),
    family("SegGpt", "seggpt", &[IMAGENET, r#"{"size": [448, 448]}"#], UNCROPPED),

    // Depth.
    family("DepthPro", "depth_pro", &[HALVES, BILINEAR, r#"{"size": [1536, 1536]}"#], &[resize_as_depth_pro, rescale, normalize])
        .without_pillow(),
    family("DPT", "dpt depth_anything", DPT, DPT_STEPS),
    family("GLPN", "glpn", &[BILINEAR, DIVISOR_32, r#"{"do_normalize": false}"#], &[resize_as_glpn, rescale, normalize]),
    family("PromptDepthAnything", "prompt_depth_anything", DPT, DPT_STEPS),

    // Robot policies.
    family("PI0", "pi0 pi05",
        &[HALVES, BY_EDGE, r#"{"size": {"max_height": 224, "max_width": 224}, "do_pad": true, "pad_size": 224}"#], ALL_STEPS)
        .without_pillow(),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_family_gives_a_recipe_and_is_in_the_manual() {
        let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/presets.md")).unwrap();
        for family in FAMILIES {
            let warnings = family.import(Config::default(), ProcessorBackend::Pil).unwrap().recipe.warnings();
            assert!(!warnings.concat().contains("no effect"), "{}", family.name);
            assert!(manual.contains(&format!("`{}`", family.name)), "{}", family.name);
        }
    }
}
