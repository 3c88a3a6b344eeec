//! The `tensor_to_image` node: `tensor` in, an image for each batch entry out on `tensor/image`.

use std::process::ExitCode;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use log::Level;

use super::host::Publisher;
use super::messages::{self, ours, sensor};
use super::runtime::Runtime;
use super::subscription::{QosRequest, Subscription, TICK, TICKS_PER_REPORT, TypedTopic};
use super::{parameter_services, process, silence};
use crate::base::sync::lock;
use crate::engine::{Engine, ImageOptions};
use crate::error::Error;
use crate::params::Loaded;
use crate::ros::throttle::Throttle;
use crate::settings::TensorToImageSettings;

/// A batch's images are published in one burst.
const LEAST_DEPTH: u32 = 64;

struct Restorer {
    engine: Engine,
    options: ImageOptions,
    images: Publisher<sensor::Image>,
    faults: Throttle,
}

impl Restorer {
    fn convert(&mut self, tensor: &ours::Tensor) -> Result<()> {
        if !self.images.is_wanted() {
            return Ok(());
        }
        let info = messages::read_tensor_info(&tensor.info)?;
        // Data without an entry is malformed, which `restore` then reports.
        for entry in 0..info.shape[0].max(usize::from(!tensor.data.is_empty())) {
            let header = match tensor.info.letterboxes.get(entry) {
                Some(letterbox) if info.shape[0] > 1 && letterbox.source_width == 0 => continue,
                Some(letterbox) if info.shape[0] > 1 => &letterbox.header,
                _ => &tensor.header,
            };
            let image = self.engine.restore(&info, &tensor.data, entry, &self.options)?;
            self.images.publish(&messages::image(&image, header))?;
        }
        Ok(())
    }
}

fn start(runtime: &Runtime, loaded: Loaded<TensorToImageSettings>) -> Result<impl Sized + use<>> {
    let Loaded { parameters: settings, origins, .. } = loaded;
    let engine = runtime.when_gpu_is_free(|| Engine::unless_gpu_is_busy(&settings.engine))?;
    let topic = runtime.host.resolve("tensor")?;
    let images = runtime.publisher(&format!("{topic}/image"), settings.input.queue_size.max(LEAST_DEPTH) as usize)?;
    let summary = format!("{topic} -> {} as {} on {engine}", images.topic, settings.image.encoding);
    let faults = Throttle::new(Throttle::FAULTS);
    let restorer = Arc::new(Mutex::new(Restorer { engine, options: settings.image.clone(), images, faults }));

    let (receiver, lifecycle) = (restorer.clone(), runtime.lifecycle.clone());
    let tensors = TypedTopic::new(&topic, move |tensor: ours::Tensor| {
        let mut restorer = lock(&receiver);
        match restorer.convert(&tensor) {
            Err(error) if matches!(error.downcast_ref(), Some(Error::Gpu(_))) => lifecycle.fail(error),
            Err(error) => restorer.faults.log(Level::Warn, &format!("dropped a tensor: {error:#}")),
            Ok(()) => {}
        }
    });
    let request = QosRequest::new(settings.input.input_reliability, settings.input.queue_size);
    let mut input = Subscription::new(runtime, vec![tensors], request)?;
    let watcher = runtime.clone();
    let mut throttle = Throttle::new(Throttle::FAULTS);
    let mut ticks = 0_u64;
    let timer = runtime.every(TICK, move || {
        input.follow_publishers()?;
        ticks += 1;
        if ticks.is_multiple_of(TICKS_PER_REPORT) {
            silence::explain(&watcher, &input, &mut throttle)?;
        }
        Ok(())
    })?;
    let services = parameter_services::serve(runtime, settings, origins, move |settings| {
        lock(&restorer).options = settings.image.clone();
        Ok(())
    })?;
    log::info!("{summary}");
    Ok((timer, services))
}

/// Runs the node until it is told to stop.
pub fn main() -> ExitCode {
    process::run("tensor_to_image", |runtime, _, settings| start(runtime, settings))
}
