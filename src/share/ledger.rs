//! Which slot holds which tensor, and which are on loan.

use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::protocol::Reply;

/// What a reader is sent for a slot.
#[derive(Clone)]
pub(super) struct Offer {
    pub reply: Reply,
    pub descriptor: Arc<OwnedFd>,
}

#[derive(Default)]
struct Slot {
    /// The tensor's sequence number and its offer; nothing while the slot is being written.
    tensor: Option<(u64, Offer)>,
    loans: usize,
}

#[derive(Default)]
pub(super) struct Ledger(Mutex<Vec<Slot>>);

impl Ledger {
    fn slots(&self) -> MutexGuard<'_, Vec<Slot>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Withdraws the oldest tensor that is not on loan, and returns its slot for writing.
    ///
    /// The ring grows instead while fewer than `depth` slots are free, so a reader that holds on to
    /// its loans costs the others nothing. The caps on readers and loans bound it.
    pub fn claim(&self, depth: usize) -> usize {
        let mut slots = self.slots();
        if slots.iter().filter(|slot| slot.loans == 0).count() < depth {
            slots.push(Slot::default());
        }
        let free = slots.iter_mut().enumerate().filter(|(_, slot)| slot.loans == 0);
        let oldest = free.min_by_key(|(_, slot)| slot.tensor.as_ref().map(|(sequence, _)| *sequence));
        let (index, slot) = oldest.expect("a slot was added if none was free");
        slot.tensor = None;
        index
    }

    pub fn offer(&self, slot: usize, sequence: u64, offer: Offer) {
        self.slots()[slot].tensor = Some((sequence, offer));
    }

    /// Lends the slot if it still holds this tensor.
    pub fn lend(&self, slot: u32, sequence: u64) -> Option<Offer> {
        let mut slots = self.slots();
        let slot = slots.get_mut(slot as usize)?;
        let (_, offer) = slot.tensor.as_ref().filter(|(held, _)| *held == sequence)?;
        slot.loans += 1;
        Some(offer.clone())
    }

    pub fn take_back(&self, slot: u32) {
        self.slots()[slot as usize].loans -= 1;
    }
}
