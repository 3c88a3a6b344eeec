//! What follows the conversion: tensors are hashed and written on some threads, and flushed to the disk on others.

use std::thread::Scope;

use anyhow::Result;

use super::stage::{Limits, Stage, Wait};
use crate::frame::Image;
use crate::tensor::Tensor;
use crate::tool::record::Record;
use crate::tool::results::{TensorFiles, WrittenFile};
use crate::tool::sha256;

/// Small tensors are handed over in groups of up to this many, or these bytes, because waking a thread takes time.
const GROUP_TENSORS: usize = 16;
const GROUP_BYTES: usize = 1 << 20;

/// These threads only wait for the disk, which serves the flushes that come together as one.
const FLUSHING: Limits = Limits { threads: 32, jobs: 64, bytes: 256 << 20 };

pub(in crate::tool) type OnRecord<'a> = &'a mut dyn FnMut(Record, &Tensor) -> Result<()>;

pub(super) struct Converted {
    /// It has no hash yet.
    pub record: Record,
    pub tensor: Tensor,
    pub preview: Option<Image>,
}

struct Written {
    group: Vec<Converted>,
    files: Vec<WrittenFile>,
}

pub(super) struct Output<'scope, 'env> {
    files: Option<&'env TensorFiles<'env>>,
    on_record: OnRecord<'env>,
    group: Vec<Converted>,
    writing: Stage<'scope, 'env, Result<Written>>,
    flushing: Stage<'scope, 'env, Result<()>>,
    spare_tensors: Vec<Tensor>,
}

impl<'scope, 'env> Output<'scope, 'env> {
    pub fn new(
        scope: &'scope Scope<'scope, 'env>,
        threads: usize,
        files: Option<&'env TensorFiles<'env>>,
        on_record: OnRecord<'env>,
    ) -> Self {
        Self {
            files,
            on_record,
            group: Vec::new(),
            writing: Stage::new(scope, "writer", Limits { threads, jobs: threads, bytes: super::STAGE_BYTES }),
            flushing: Stage::new(scope, "flusher", FLUSHING),
            spare_tensors: Vec::new(),
        }
    }

    pub fn wants_previews(&self) -> bool {
        self.files.is_some_and(|files| files.has_previews)
    }

    /// One that has been written, if possible, since its memory is mapped and its padding is in place.
    pub fn spare_tensor(&mut self) -> Tensor {
        self.spare_tensors.pop().unwrap_or_default()
    }

    pub fn push(&mut self, converted: Converted) -> Result<()> {
        self.group.push(converted);
        if self.group.len() == GROUP_TENSORS || self.group_bytes() >= GROUP_BYTES {
            self.start_group();
        }
        self.pass_on_records(Wait::ForRoom)
    }

    /// Waits until every tensor so far is written, and its record passed on.
    pub fn catch_up(&mut self) -> Result<()> {
        if !self.group.is_empty() {
            self.start_group();
        }
        self.pass_on_records(Wait::ForAll)
    }

    /// Waits until all is on the disk.
    pub fn finish(mut self) -> Result<()> {
        self.catch_up()?;
        self.check_flushes(Wait::ForAll)
    }

    fn group_bytes(&self) -> usize {
        self.group.iter().map(|converted| converted.tensor.data().len()).sum()
    }

    fn start_group(&mut self) {
        let bytes = self.group_bytes();
        let group = std::mem::take(&mut self.group);
        let files = self.files;
        self.writing.push(bytes, move || write_and_hash(group, files));
    }

    fn pass_on_records(&mut self, wait: Wait) -> Result<()> {
        while let Some(written) = self.writing.next(wait)? {
            let Written { group, files } = written?;
            for file in files {
                self.flushing.push(file.bytes as usize, move || file.flush());
                self.check_flushes(Wait::ForRoom)?;
            }
            for Converted { record, tensor, .. } in group {
                (self.on_record)(record, &tensor)?;
                self.keep_for_reuse(tensor);
            }
        }
        Ok(())
    }

    /// Tensors may differ in size, and a large one must not stay beneath smaller ones for ever.
    fn keep_for_reuse(&mut self, tensor: Tensor) {
        let spare_bytes: usize = self.spare_tensors.iter().map(|spare| spare.data().len()).sum();
        if spare_bytes <= super::STAGE_BYTES {
            self.spare_tensors.push(tensor);
        }
    }

    fn check_flushes(&mut self, wait: Wait) -> Result<()> {
        while let Some(outcome) = self.flushing.next(wait)? {
            outcome?;
        }
        Ok(())
    }
}

fn write_and_hash(mut group: Vec<Converted>, files: Option<&TensorFiles>) -> Result<Written> {
    let mut written = Vec::new();
    for Converted { record, tensor, preview } in &mut group {
        if let Some(files) = files {
            written.extend(files.write(record.index, tensor, preview.as_ref())?);
        }
        record.hash = sha256::of_bytes(tensor.data());
    }
    Ok(Written { group, files: written })
}
