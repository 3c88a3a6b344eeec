//! Rectifying and tiling on the GPU. Both read nearly all of a frame, so our own upload of it is what they are held to.

use anyhow::Result;
use image_to_tensor::{Backend, DeviceTensor, Engine, EngineOptions};

use crate::timing::{on_host, report};
use crate::workload::{Description, Workload};

pub fn run() -> Result<()> {
    let mut engine = Engine::new(&EngineOptions { backend: Backend::Cuda, ..Default::default() })?;
    let lens = tempfile::NamedTempFile::new()?;
    std::fs::write(&lens, include_str!("../wide_lens.yaml"))?;
    let rectified = vec!["rectify:=true".into(), format!("camera_info_url:={:?}", lens.path())];
    for (name, size @ [width, height], settings) in [
        ("1936x1216 bgr8, rectified", [1936, 1216], rectified),
        ("3840x2160 bgr8, 32 tiles", [3840, 2160], vec!["tile_size:=640".into()]),
    ] {
        // This reads every row from end to end, and leaves its kernel next to nothing to do.
        let upload = format!("resize_mode:=stretch width:={} height:={height} dtype:=uint8", width / 8);
        for (contender, settings) in [("ours", settings), ("upload", upload.split(' ').map(Into::into).collect())] {
            let description =
                Description { name: name.into(), size, encoding: "bgr8".into(), settings, batch: 1, bytes_read: 0 };
            let (workload, mut tensor) = (Workload::new(description)?, DeviceTensor::default());
            let times = on_host(|turn| {
                let batch = engine.plan(&workload.recipe, workload.frames(turn))?;
                Ok(engine.run_on_device(&batch, &mut tensor)?)
            });
            report("whole frames", name, contender, times?);
        }
    }
    Ok(())
}
