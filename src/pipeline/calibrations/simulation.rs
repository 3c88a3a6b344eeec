//! Plays seeded cameras to the calibrations. A calibration is known by its width, and each frame knows its true one.

use fastrand::Rng;

use super::*;

const MS: Nanos = SECOND / 1000;
const EPOCH: Nanos = 1_700_000_000 * SECOND;
const TIMEOUT: Nanos = 500 * MS;
const FRAMES: i64 = 150;
/// By this frame the driver has shown how it sends its messages.
const SETTLED: usize = 10;

#[derive(Clone, Debug)]
struct Driver {
    period: Nanos,
    /// From a frame's arrival to its message's, which may be negative. Jitter adds up to the second figure.
    delay: Nanos,
    jitter: Nanos,
    /// The calibration changes after every so many frames.
    changes_every: i64,
    /// A message is sent with every so many frames.
    sends_every: i64,
    loss: f64,
    /// Until this frame, a second camera with the same `frame_id` sends its own calibration with the same stamps.
    rival_until: i64,
}

impl Driver {
    /// One whose calibration changes with every frame, and whose messages all come in time.
    fn zooming(random: &mut Rng) -> Self {
        Self {
            period: SECOND / random.choice([1, 5, 15, 30, 60]).unwrap(),
            delay: random.i64(-10 * MS..400 * MS),
            jitter: random.i64(0..50 * MS),
            changes_every: 1,
            sends_every: 1,
            loss: 0.0,
            rival_until: 0,
        }
    }

    fn width(&self, frame: i64) -> u32 {
        (frame / self.changes_every) as u32
    }

    /// The time, the frame's number and the width of each message, in the order of their arrival.
    fn messages(&self, random: &mut Rng) -> Vec<(Nanos, i64, u32)> {
        let mut messages = Vec::new();
        let mut arrived = Nanos::MIN;
        for frame in (0..FRAMES).step_by(self.sends_every as usize) {
            let mut widths = vec![self.width(frame)];
            widths.extend((frame < self.rival_until).then_some(u32::MAX));
            random.shuffle(&mut widths);
            for width in widths {
                arrived = (frame * self.period + self.delay + random.i64(0..=self.jitter)).max(arrived + 1);
                messages.extend((random.f64() >= self.loss).then_some((arrived, frame, width)));
            }
        }
        messages
    }
}

#[derive(Debug, PartialEq)]
enum Got {
    Own,
    Another,
    Nothing(Missing),
}

/// What each frame gets. It also checks that none waits for longer than the timeout.
fn play(driver: &Driver, random: &mut Rng) -> Vec<Got> {
    let topics = ["/stereo/a".to_string(), "/stereo/b".to_string()];
    let mut calibrations = Calibrations::for_camera(if driver.rival_until > 0 { &topics } else { &[] }, 0);
    calibrations.note_frame_id(1, "camera");
    calibrations.demand = Demand::Rectifying;
    calibrations.timeout = TIMEOUT;
    let label = |frame| Label { stamp: EPOCH + frame * driver.period, frame_id: "camera".into() };
    let mut messages = driver.messages(random).into_iter().peekable();
    let mut frames = (0..FRAMES).map(|frame| (frame * driver.period, frame)).peekable();
    let mut tickets = Vec::new();
    loop {
        let times = [frames.peek().map(|it| it.0), messages.peek().map(|it| it.0), calibrations.wake()];
        let Some(now) = times.into_iter().flatten().min() else { break };
        if let Some((_, frame, width)) = messages.next_if(|it| it.0 == now) {
            calibrations.note_info(&label(frame), CameraInfo { width, ..Default::default() }, now);
        } else if let Some((_, frame)) = frames.next_if(|it| it.0 == now) {
            tickets.push((frame, calibrations.note_frame(&label(frame), now)));
        }
        calibrations.decide(now);
        // A frame from before the first message waits for the second, which has a timeout of its own.
        let mut waiting = calibrations.undecided.iter().filter(|it| it.frame.arrived > SETTLED as i64 * driver.period);
        assert!(waiting.all(|it| now - it.frame.arrived < TIMEOUT), "{driver:?}");
    }
    let got = |(frame, ticket): &(i64, Ticket)| match ticket.get().expect("every frame is decided") {
        Ok(received) if received.info.width == driver.width(*frame) => Got::Own,
        Ok(_) => Got::Another,
        Err(cause) => Got::Nothing(cause.clone()),
    };
    tickets.iter().map(got).collect()
}

fn for_seeds(test: impl Fn(&mut Rng)) {
    (0..25).for_each(|seed| test(&mut Rng::with_seed(seed)));
}

fn are_all_own(got: &[Got]) -> bool {
    got.iter().all(|it| *it == Got::Own)
}

#[test]
fn messages_that_come_in_time_give_every_frame_its_own() {
    for_seeds(|random| {
        let driver = Driver { changes_every: random.choice([1, 1, 7, 100]).unwrap(), ..Driver::zooming(random) };
        let got = play(&driver, random);
        assert!(are_all_own(&got), "{got:?} from {driver:?}");
    });
}

#[test]
fn a_lost_message_costs_its_own_frame_and_gives_it_no_other() {
    for_seeds(|random| {
        let driver = Driver { loss: 0.03, period: SECOND / 30, ..Driver::zooming(random) };
        let got = play(&driver, random);
        assert!(!got[SETTLED..].contains(&Got::Another), "{got:?} from {driver:?}");
        assert!(got.iter().filter(|it| **it == Got::Own).count() > got.len() * 9 / 10, "{got:?} from {driver:?}");
    });
}

#[test]
fn messages_that_come_too_late_give_no_frame_another_frames() {
    for_seeds(|random| {
        let driver = Driver { delay: random.i64(600 * MS..900 * MS), period: SECOND / 30, ..Driver::zooming(random) };
        let got = play(&driver, random);
        assert!(got[3 * SETTLED..].iter().all(|it| *it == Got::Nothing(Missing::Late)), "{got:?} from {driver:?}");
    });
}

#[test]
fn a_change_that_is_sent_once_before_its_frame_applies_from_that_frame() {
    for_seeds(|random| {
        let every = random.i64(3..60);
        let driver = Driver { changes_every: every, sends_every: every, ..Driver::zooming(random) };
        let driver = Driver { delay: -random.i64(2 * MS..100 * MS), jitter: MS, ..driver };
        let got = play(&driver, random);
        assert!(are_all_own(&got[2 * every as usize..]), "{got:?} from {driver:?}");
        assert!(!got.contains(&Got::Another), "{got:?} from {driver:?}");
    });
}

#[test]
fn a_rival_with_the_same_header_is_refused_for_as_long_as_it_sends() {
    for_seeds(|random| {
        let period = random.choice([SECOND / 30, SECOND, 5 * SECOND]).unwrap();
        let driver = Driver { period, rival_until: 50, changes_every: FRAMES, ..Driver::zooming(random) };
        let got = play(&driver, random);
        assert!(got[SETTLED..50].iter().all(|it| *it == Got::Nothing(Missing::Contested)), "{got:?} from {driver:?}");
        let recovered = 52 + ((2 * SECOND + TIMEOUT) / period) as usize;
        assert!(are_all_own(&got[recovered..]), "{got:?} from {driver:?}");
    });
}
