//! Which slot holds which tensor, and which are on loan.

use std::os::fd::OwnedFd;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Instant;

use super::missed::MissedTensors;
use super::protocol::Reply;
use crate::base::sync::{POLLING, lock, poll};

/// Free slots past the ring's depth that keep their memory, since loans come and go all the time.
const MOST_SPARE_SLOTS: usize = super::MAX_LOANS;

/// What a reader is sent when it borrows a slot.
#[derive(Clone)]
pub(super) struct LoanOffer {
    pub reply: Reply,
    pub descriptor: Arc<OwnedFd>,
}

#[derive(Default)]
struct SlotState {
    sequence: u64,
    is_being_written: bool,
    /// It is there once the tensor has been written.
    offer: Option<LoanOffer>,
    loans: usize,
    /// The readers that have borrowed this tensor.
    borrowers: usize,
}

#[derive(Default)]
pub(super) struct Ledger {
    slots: Mutex<Vec<SlotState>>,
    has_finished: Condvar,
    pub missed: Mutex<MissedTensors>,
}

/// The right to write a slot. Dropping it ends the wait of the readers who have asked for its tensor.
pub(super) struct Claim<'a> {
    ledger: &'a Ledger,
    pub slot: usize,
    /// The slots that are no longer needed, whose memory may go.
    pub surplus: Vec<usize>,
}

impl Ledger {
    /// Withdraws the oldest tensor that is not on loan, and gives its slot to the one with this number.
    ///
    /// The ring grows instead while fewer than `depth` slots are free, so a reader that holds on to
    /// its loans costs the others nothing. The caps on readers and loans bound it.
    pub fn claim(&self, depth: usize, sequence: u64) -> Claim<'_> {
        let mut slots = lock(&self.slots);
        let mut free: Vec<_> = (0..slots.len()).filter(|&index| slots[index].loans == 0).collect();
        free.sort_by_key(|&index| std::cmp::Reverse(slots[index].sequence));
        if free.len() < depth {
            free.push(slots.len());
            slots.push(SlotState::default());
        }
        let surplus = free.split_off(free.len().min(depth + MOST_SPARE_SLOTS));
        let index = free.pop().expect("a slot was added if none was free");
        surplus.iter().for_each(|&index| slots[index] = SlotState::default());
        slots[index] = SlotState { sequence, is_being_written: true, ..SlotState::default() };
        Claim { ledger: self, slot: index, surplus }
    }

    /// Lends the slot if it holds this tensor, waiting for one that is being written.
    pub fn lend(&self, slot: u32, sequence: u64, is_new_borrower: bool) -> Option<LoanOffer> {
        let is_unfinished = |it: &SlotState| it.sequence == sequence && it.is_being_written;
        let must_wait = |slots: &mut Vec<SlotState>| slots.get(slot as usize).is_some_and(is_unfinished);
        poll(POLLING, || !must_wait(&mut lock(&self.slots)));
        let mut slots =
            self.has_finished.wait_while(lock(&self.slots), must_wait).unwrap_or_else(PoisonError::into_inner);
        let Some(slot) = slots.get_mut(slot as usize).filter(|slot| slot.sequence == sequence) else {
            lock(&self.missed).note_expired(sequence);
            return None;
        };
        let offer = slot.offer.clone()?;
        slot.loans += 1;
        slot.borrowers += usize::from(is_new_borrower);
        lock(&self.missed).note_borrowed(sequence);
        Some(offer)
    }

    pub fn take_back(&self, slot: u32) {
        lock(&self.slots)[slot as usize].loans -= 1;
    }
}

/// Counts the readers of a lender's tensors, from any thread.
#[derive(Clone)]
pub struct Borrowers(pub(super) Arc<Ledger>);

impl Borrowers {
    /// The readers that have borrowed the latest tensor.
    pub fn of_latest(&self) -> usize {
        lock(&self.0.slots).iter().max_by_key(|slot| slot.sequence).map_or(0, |slot| slot.borrowers)
    }

    /// The tensors since the last call that had expired when a reader asked for them, or that nobody borrowed although
    /// a later one of their frame was.
    pub fn take_missed(&self) -> u64 {
        lock(&self.0.missed).take(Instant::now())
    }
}

impl Claim<'_> {
    pub fn finish(self, offer: LoanOffer) {
        lock(&self.ledger.slots)[self.slot].offer = Some(offer);
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        lock(&self.ledger.slots)[self.slot].is_being_written = false;
        self.ledger.has_finished.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a reader that asks during the writing gets the tensor, when the writing ends like this.
    fn is_lent_after(end: impl FnOnce(Claim)) -> bool {
        let ledger = Ledger::default();
        let claim = ledger.claim(1, 1);
        std::thread::scope(|scope| {
            let reader = scope.spawn(|| ledger.lend(0, 1, true));
            // This gives the reader time to be wrong; the outcome does not depend on it.
            std::thread::sleep(std::time::Duration::from_millis(20));
            end(claim);
            reader.join().unwrap().is_some()
        })
    }

    #[test]
    fn only_a_finished_tensor_is_lent() {
        let descriptor = Arc::new(std::fs::File::open("/dev/null").unwrap().into());
        assert!(is_lent_after(|claim| claim.finish(LoanOffer { reply: Reply::with_status(0), descriptor })));
        assert!(!is_lent_after(|failed| drop(failed)));
    }
}
