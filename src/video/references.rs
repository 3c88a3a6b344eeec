//! Which pictures the decoder holds for later ones to be predicted from.

use super::header::Header;

pub(super) struct References {
    held: Vec<u32>,
}

impl References {
    pub fn starting_at(key_frame: &Header) -> Self {
        Self { held: Vec::from_iter(key_frame.id) }
    }

    /// Takes the next picture, if all that it needs is there.
    pub fn admit(&mut self, header: &Header) -> bool {
        if !header.needs.iter().all(|id| self.held.contains(id)) {
            return false;
        }
        self.held.retain(|&id| header.keeps.contains(&id) && header.id != Some(id));
        self.held.extend(header.id);
        true
    }
}
