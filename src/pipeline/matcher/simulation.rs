//! Plays seeded rigs of cameras to the matcher. Each frame carries the true time at which it was taken.

use fastrand::Rng;

use super::*;
use crate::pipeline::nanos;
use crate::settings::{MatchBy, OnMissing};

const MS: Nanos = 1_000_000;
const EPOCH: Nanos = 1_700_000_000 * SECOND;
const DURATION: Nanos = 12 * SECOND;
/// By then every camera has shown its rate.
const SETTLED: Nanos = 2500 * MS;
const TIMEOUT: Nanos = 500 * MS;
const ROOM: Room = Room { items: 1, bytes: 256 << 20 };

#[derive(Clone, Copy, Debug)]
enum Clock {
    Offset(Nanos),
    Absent,
    Frozen,
    Coarse(Nanos),
    Looping(Nanos),
    /// As in a bag that is played this many times too fast.
    Fast(Nanos),
}

#[derive(Clone, Debug)]
struct Source {
    period: Nanos,
    phase: Nanos,
    delay: Nanos,
    /// The most by which a frame is delayed further.
    jitter: Nanos,
    loss: f64,
    clock: Clock,
    dead: std::ops::Range<Nanos>,
    bytes: usize,
}

fn at_hertz(rate: Nanos) -> Source {
    let (period, clock) = (SECOND / rate, Clock::Offset(0));
    Source { period, phase: 0, delay: 0, jitter: 0, loss: 0.0, clock, dead: 0..0, bytes: 1 }
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Shot {
    camera: usize,
    taken: Nanos,
    stamp: Nanos,
    arrived: Nanos,
}

fn shots(camera: usize, source: &Source, random: &mut Rng) -> Vec<Shot> {
    let mut arrived = 0;
    let times = (source.phase..DURATION).step_by(source.period as usize).filter(|taken| !source.dead.contains(taken));
    let shot = |taken: Nanos| {
        arrived = (taken + source.delay + random.i64(0..=source.jitter)).max(arrived + 1);
        let stamp = match source.clock {
            Clock::Offset(offset) => EPOCH + taken + offset,
            Clock::Absent => 0,
            Clock::Frozen => EPOCH * (camera as Nanos % 2) + 1,
            Clock::Coarse(tick) => EPOCH + taken / tick * tick,
            Clock::Looping(length) => EPOCH + taken % length,
            Clock::Fast(speed) => EPOCH + taken * speed,
        };
        (random.f64() >= source.loss).then_some(Shot { camera, taken, stamp, arrived })
    };
    times.filter_map(shot).collect()
}

#[derive(Debug)]
struct Made {
    at: Nanos,
    shots: Vec<Option<Shot>>,
}

impl Made {
    fn spread(&self, time: fn(&Shot) -> Nanos) -> Nanos {
        let times = || self.shots.iter().flatten().map(time);
        times().max().unwrap() - times().min().unwrap()
    }

    fn true_spread(&self) -> Nanos {
        self.spread(|shot| shot.taken)
    }

    fn since_last_arrival(&self) -> Nanos {
        self.at - self.shots.iter().flatten().map(|shot| shot.arrived).max().unwrap()
    }

    fn is_whole(&self) -> bool {
        !self.shots.contains(&None)
    }
}

struct Run {
    sent: Vec<Vec<Shot>>,
    batches: Vec<Made>,
    most_held: usize,
    /// What was reported, once the rig had settled.
    troubles: Vec<Trouble>,
}

impl Run {
    fn settled(&self) -> impl Iterator<Item = &Made> {
        self.batches.iter().filter(|batch| (SETTLED..DURATION - SECOND).contains(&batch.at))
    }

    /// The share of this camera's frames that are in a batch, away from the run's ends.
    fn share_used(&self, camera: usize) -> f64 {
        let counts = |shot: &Shot| (SETTLED..DURATION - SECOND).contains(&shot.taken);
        let used = self.batches.iter().filter_map(|batch| batch.shots[camera]).filter(counts);
        used.count() as f64 / self.sent[camera].iter().copied().filter(counts).count() as f64
    }

    fn worst_spread(&self) -> Nanos {
        self.settled().map(Made::true_spread).max().unwrap()
    }

    /// A camera that is very late cannot be told from one whose clock is behind, so that warning is left aside.
    fn is_quiet(&self) -> bool {
        let is_fine =
            |it: &Trouble| it.stalled.is_empty() && it.mismatch.is_none() && !it.skew.is_some_and(|it| it.is_proven);
        self.troubles.iter().all(is_fine)
    }

    /// The times between batches.
    fn pauses(&self, from: Nanos) -> Vec<Nanos> {
        let pairs = self.batches.windows(2).filter(|pair| (from..DURATION - SECOND).contains(&pair[1].at));
        pairs.map(|pair| pair[1].at - pair[0].at).collect()
    }
}

/// Plays a rig, and checks what holds for every rig.
fn play(sources: &[Source], options: &CameraOptions, random: &mut Rng) -> Run {
    let sent: Vec<_> = sources.iter().enumerate().map(|(camera, source)| shots(camera, source, random)).collect();
    let mut arrivals = sent.concat();
    arrivals.sort_by_key(|shot| shot.arrived);
    let mut arrivals = arrivals.into_iter().peekable();
    let mut matcher = Matcher::new(sources.len(), options, ROOM);
    matcher.clock_offset = sources.iter().all(|it| matches!(it.clock, Clock::Offset(_))).then_some(EPOCH);
    let mut run = Run { sent, batches: Vec::new(), most_held: 0, troubles: Vec::new() };
    while let Some(now) = [arrivals.peek().map(|shot| shot.arrived), matcher.wake()].into_iter().flatten().min() {
        if let Some(shot) = arrivals.next_if(|shot| shot.arrived == now) {
            matcher.push(shot.camera, shot.stamp, shot, sources[shot.camera].bytes, now);
        }
        run.batches.extend(std::iter::from_fn(|| matcher.next(now)).map(|(shots, _)| Made { at: now, shots }));
        run.most_held = matcher.cameras.iter().map(|camera| camera.waiting.len()).fold(run.most_held, usize::max);
        run.troubles.extend((SETTLED..DURATION).contains(&now).then(|| matcher.trouble()));
    }

    assert_eq!(matcher.waiting(), 0);
    assert!(run.most_held <= MOST_WAITING, "{sources:?}");
    for camera in 0..sources.len() {
        let used: Vec<_> = run.batches.iter().filter_map(|batch| Some((batch.shots[camera]?, batch.at))).collect();
        assert!(used.is_sorted_by(|a, b| a.0.taken < b.0.taken), "out of order, or used twice: {sources:?}");
        assert!(used.iter().all(|(shot, at)| at - shot.arrived <= nanos(options.camera_timeout)), "{sources:?}");
    }
    assert!(options.on_missing == OnMissing::Pad || run.batches.iter().all(Made::is_whole));
    run
}

fn for_seeds(count: u64, test: impl Fn(&mut Rng)) {
    (0..count).for_each(|seed| test(&mut Rng::with_seed(seed)));
}

/// 2 to 16 cameras, mostly few.
fn rig(random: &mut Rng, mut camera: impl FnMut(&mut Rng) -> Source) -> Vec<Source> {
    (0..random.choice([2, 2, 2, 3, 3, 4, 6, 16]).unwrap()).map(|_| camera(random)).collect()
}

fn free_running(rate: Nanos, random: &mut Rng) -> Source {
    Source { phase: random.i64(0..SECOND / rate), ..at_hertz(rate) }
}

fn padding() -> CameraOptions {
    CameraOptions { on_missing: OnMissing::Pad, ..Default::default() }
}

#[test]
fn triggered_cameras_give_every_whole_set_at_once_and_never_mix_two() {
    for_seeds(40, |random| {
        let (rate, speed) = (random.choice([1, 5, 10, 30, 60]).unwrap(), random.choice([1, 1, 10]).unwrap());
        let sources = rig(random, |random| Source {
            delay: random.i64(0..400 * MS),
            jitter: random.i64(0..50 * MS),
            loss: random.choice([0.0, 0.0, 0.03]).unwrap(),
            clock: Clock::Fast(speed),
            ..at_hertz(rate)
        });
        let run = play(&sources, &Default::default(), random);
        let is_whole = |taken: &Nanos| run.sent.iter().all(|shots| shots.iter().any(|shot| shot.taken == *taken));
        let expected: Vec<_> = run.sent[0].iter().map(|shot| shot.taken).filter(is_whole).collect();
        let exact = run.batches.iter().filter(|batch| batch.true_spread() == 0);
        let found: Vec<_> = exact.map(|batch| batch.shots[0].unwrap().taken).collect();
        assert!(found.ends_with(&expected[expected.len().min(2)..]), "{sources:?}");
        assert!(run.settled().all(|batch| batch.true_spread() == 0 && batch.since_last_arrival() == 0), "{sources:?}");
    });
}

#[test]
fn a_frame_that_is_sent_twice_mixes_no_triggers() {
    let mut matcher = Matcher::new(2, &Default::default(), ROOM);
    let frames =
        (0..40).flat_map(|n| [(0, n, 0), (0, n, 1), (1, n, 80)]).filter(|&(_, n, delay)| delay != 1 || n == 20);
    let mut batches = Vec::new();
    for (camera, number, delay) in frames {
        let now = (number * 100 + delay) * MS;
        matcher.push(camera, EPOCH + number * 100 * MS, number, 1, now);
        batches.extend(std::iter::from_fn(|| matcher.next(now)).map(|(batch, _)| batch));
    }
    assert_eq!(batches, Vec::from_iter((0..40).map(|number| vec![Some(number); 2])));
}

#[test]
fn free_running_cameras_of_one_rate_keep_that_rate() {
    for_seeds(40, |random| {
        let rate = random.choice([15, 30, 60]).unwrap();
        let sources = rig(random, |random| {
            let source = free_running(rate, random);
            let period = source.period + random.i64(0..source.period / 1000);
            Source { period, delay: random.i64(0..300 * MS), jitter: random.i64(0..20 * MS), ..source }
        });
        let run = play(&sources, &Default::default(), random);
        assert!(run.share_used(0) > 0.98 && run.is_quiet(), "{} of {sources:?}", run.share_used(0));
        assert!(
            run.worst_spread() <= sources[0].period * if sources.len() == 2 { 3 } else { 6 } / 4 + MS,
            "{sources:?}"
        );
    });
}

#[test]
fn every_frame_of_the_slowest_camera_gets_the_nearest_of_each_other() {
    for_seeds(40, |random| {
        let mut sources = rig(random, |random| {
            let rate = random.choice([20, 30, 60]).unwrap();
            Source { delay: random.i64(0..200 * MS), jitter: random.i64(0..20 * MS), ..free_running(rate, random) }
        });
        let (slow, rate) = (random.usize(..sources.len()), random.choice([1, 2, 5, 9]).unwrap());
        sources[slow] = Source { delay: random.i64(0..400 * MS), ..free_running(rate, random) };
        let run = play(&sources, &Default::default(), random);
        assert!(run.share_used(slow) == 1.0 && run.is_quiet(), "{sources:?}");
        for batch in run.settled() {
            let anchor = batch.shots[slow].unwrap().taken;
            let is_nearest = |shot: &Shot| (shot.taken - anchor).abs() <= sources[shot.camera].period / 2 + 1;
            assert!(batch.shots.iter().flatten().all(is_nearest), "{batch:?}");
            assert_eq!(batch.since_last_arrival(), 0);
        }
    });
}

#[test]
fn a_slow_late_camera_loses_not_even_its_first_frames() {
    let sources = [at_hertz(30), Source { delay: 200 * MS, ..at_hertz(1) }];
    let run = play(&sources, &Default::default(), &mut Rng::with_seed(0));
    assert_eq!(run.batches.len(), 12);
    assert!(run.batches.iter().all(|batch| batch.true_spread() < MS) && run.most_held <= 16);
}

#[test]
fn without_useful_stamps_the_frames_that_arrive_together_are_matched() {
    let clocks = [Clock::Absent, Clock::Coarse(100 * MS), Clock::Coarse(SECOND), Clock::Frozen];
    for_seeds(60, |random| {
        let (clock, rate) = (random.choice(clocks).unwrap(), random.choice([5, 10, 30]).unwrap());
        let mut sources = rig(random, |random| Source { clock, jitter: 2 * MS, ..free_running(30, random) });
        sources[0] = Source { clock: random.choice([clock, Clock::Offset(0)]).unwrap(), ..free_running(rate, random) };
        let run = play(&sources, &Default::default(), random);
        // The reach on either side of the pacer's frame, with the jitter.
        let bound = if rate == 30 { 27 * MS } else { 19 * MS } * if sources.len() == 2 { 1 } else { 2 };
        assert!(run.worst_spread() <= bound, "{} in {sources:?}", run.worst_spread());
        assert!(run.share_used(0) > 0.9, "{} of {sources:?}", run.share_used(0));
    });
}

#[test]
fn clocks_that_differ_are_named_and_either_advice_matches_by_real_time() {
    for_seeds(20, |random| {
        let offset = random.choice([-2, 2, 37, -1_000_000]).unwrap() * SECOND;
        let rate = random.choice([10, 30]).unwrap();
        let sources = [free_running(30, random), Source { clock: Clock::Offset(offset), ..free_running(rate, random) }];
        let run = play(&sources, &Default::default(), random);
        let Some(Mismatch::Behind { behind, by, .. }) = run.troubles[0].mismatch else {
            panic!("{:?}", run.troubles[0])
        };
        assert_eq!(
            (run.batches.len(), behind, by.as_secs_f64().round()),
            (0, usize::from(offset < 0), (offset / SECOND).abs() as f64)
        );

        let tolerant = CameraOptions { sync_tolerance: by.as_secs_f64() * 1.1, ..Default::default() };
        let patient = CameraOptions { camera_timeout: 10.0, ..tolerant.clone() };
        for options in [tolerant, patient, CameraOptions { match_by: MatchBy::Arrival, ..Default::default() }] {
            let run = play(&sources, &options, random);
            assert!(run.worst_spread() <= 17 * MS && run.share_used(1) == 1.0 && run.is_quiet(), "{sources:?}");
        }
    });
}

#[test]
fn the_tolerance_bounds_the_whole_batch_and_is_named_when_nothing_fits() {
    let sources = [0, 45, 55].map(|phase| Source { phase: phase * MS, ..at_hertz(10) });
    let within = |sync_tolerance| {
        play(&sources, &CameraOptions { sync_tolerance, ..Default::default() }, &mut Rng::with_seed(0))
    };
    assert!(within(0.06).share_used(0) == 1.0 && within(0.06).worst_spread() == 55 * MS);
    assert!(within(0.05).batches.is_empty());
    assert!(matches!(within(0.05).troubles[0].mismatch, Some(Mismatch::Apart { .. })));
}

#[test]
fn clocks_that_differ_are_named_and_one_that_is_provably_ahead_makes_no_batch() {
    let with_second = |clock, delay| {
        let sources = [at_hertz(30), Source { clock: Clock::Offset(clock), delay, ..at_hertz(30) }];
        let run = play(&sources, &Default::default(), &mut Rng::with_seed(0));
        let skew = run.troubles.last().unwrap().skew.map(|it| (it.ahead, it.is_proven));
        (skew, run.settled().count() > 0)
    };
    assert_eq!(with_second(300 * MS, 0), (Some((1, true)), false));
    assert_eq!(with_second(-300 * MS, 0), (Some((0, false)), true));
    assert_eq!(with_second(0, 80 * MS), (None, true));
}

#[test]
fn a_frame_that_is_held_up_does_not_hide_a_clock_that_is_ahead_and_a_corrected_clock_makes_batches() {
    let mut matcher = Matcher::new(2, &Default::default(), ROOM);
    matcher.clock_offset = Some(EPOCH);
    let mut batches_for = |frames: std::ops::Range<Nanos>, lead: Nanos, held_until: Nanos| {
        let mut batches = 0;
        for taken in frames.map(|frame| frame * 50 * MS) {
            let now = taken.max(held_until);
            matcher.push(0, EPOCH + taken, (), 1, now);
            matcher.push(1, EPOCH + taken + lead, (), 1, now);
            batches += std::iter::from_fn(|| matcher.next(now)).count();
        }
        batches
    };
    assert_eq!(batches_for(0..20, 300 * MS, 0), 0);
    assert_eq!(batches_for(20..60, 300 * MS, 1800 * MS), 0);
    assert!(batches_for(60..120, 0, 0) >= 30);
}

#[test]
fn a_looping_bag_never_mixes_its_passes() {
    for_seeds(30, |random| {
        let clock = Clock::Looping(random.choice([1, 3]).unwrap() * SECOND);
        let sources = rig(random, |random| Source { clock, delay: random.i64(0..100 * MS), ..at_hertz(25) });
        let run = play(&sources, &Default::default(), random);
        assert!(run.worst_spread() == 0 && run.share_used(0) > 0.85 && run.is_quiet(), "{sources:?}");
    });
}

#[test]
fn a_dead_camera_is_the_only_trouble_and_holds_few_frames_back() {
    for (camera_timeout, bytes, most_held) in [(0.5, 1, 16), (10.0, 1, MOST_WAITING), (10.0, 25 << 20, 10)] {
        for (dead, rate) in [(0, 10), (1, 10), (2, 30)] {
            let mut sources = vec![Source { bytes, ..at_hertz(rate) }; 3];
            sources[dead].dead = 3 * SECOND..10 * SECOND;
            let run = play(&sources, &CameraOptions { camera_timeout, ..Default::default() }, &mut Rng::with_seed(0));
            assert!(run.most_held <= most_held);
            assert!(run.troubles.contains(&Trouble { stalled: vec![dead], mismatch: None, skew: None }));
            assert!(
                run.troubles.iter().all(|it| it.mismatch.is_none() && it.stalled.iter().all(|&it| it == dead)),
                "{camera_timeout} {dead}"
            );
            assert!(run.batches.len() >= 5 * rate as usize - 1 && run.worst_spread() == 0);
        }
    }
}

#[test]
fn with_padding_a_dead_camera_costs_one_short_wait() {
    for_seeds(30, |random| {
        let mut sources = rig(random, |random| Source { delay: random.i64(0..50 * MS), ..at_hertz(30) });
        let dead = random.usize(..sources.len());
        sources[dead].dead = 4 * SECOND..8 * SECOND;
        let run = play(&sources, &padding(), random);
        let pauses = run.pauses(SETTLED);
        let long: Vec<_> = pauses.iter().filter(|&&pause| pause > 100 * MS).collect();
        assert!(matches!(long[..], [&only] if only < TIMEOUT * 3 / 4), "{long:?} in {sources:?}");
        assert!(!pauses.windows(2).any(|pair| pair == [0, 0]), "three at once in {sources:?}");
        assert!(run.settled().all(|batch| batch.true_spread() == 0 && (batch.at < 8300 * MS || batch.is_whole())));
        assert!(run.settled().all(|batch| batch.shots.iter().enumerate().all(|(n, shot)| shot.is_some() || n == dead)));
    });
}

#[test]
fn with_padding_a_slow_camera_is_used_without_holding_up_the_others() {
    for_seeds(20, |random| {
        let slow = Source { delay: random.i64(0..300 * MS), jitter: 5 * MS, ..free_running(1, random) };
        let run = play(&[at_hertz(30), slow], &padding(), random);
        assert_eq!((run.share_used(0), run.share_used(1), run.is_quiet()), (1.0, 1.0, true), "{:?}", run.sent[1]);
        assert!(run.pauses(SETTLED).iter().all(|&pause| pause < 80 * MS) && run.worst_spread() <= 17 * MS);
    });
}

#[test]
fn with_padding_healthy_cameras_are_never_padded() {
    for rates in [[30, 5], [1, 1], [30, 30]] {
        let sources = [at_hertz(rates[0]), Source { delay: 5 * MS, ..at_hertz(rates[1]) }];
        // A pause of the whole rig is no camera's stall.
        let sources = sources.map(|source| Source { dead: 5 * SECOND - 2 * MS..7 * SECOND - 2 * MS, ..source });
        let run = play(&sources, &padding(), &mut Rng::with_seed(0));
        assert!(run.share_used(1) == 1.0 && run.is_quiet(), "{rates:?}");
        let is_left_over = |batch: &Made| (5 * SECOND..6 * SECOND).contains(&batch.at);
        assert!(
            run.batches.iter().all(|batch| batch.is_whole() || is_left_over(batch) || batch.at > DURATION),
            "{rates:?}"
        );
    }
}

#[test]
fn any_rig_keeps_the_bounds() {
    let clocks = [0, 0, 0, 50 * MS, 3 * SECOND].map(Clock::Offset);
    let odd = [Clock::Absent, Clock::Frozen, Clock::Coarse(100 * MS), Clock::Looping(SECOND), Clock::Fast(3)];
    for_seeds(100, |random| {
        let is_plain = random.bool();
        let sources = rig(random, |random| Source {
            delay: random.i64(0..600 * MS),
            jitter: random.i64(0..100 * MS),
            loss: random.f64().powi(3),
            clock: random.choice(if is_plain { clocks } else { odd }).unwrap(),
            dead: random.i64(0..DURATION * 3)..random.i64(0..DURATION),
            ..free_running(random.choice([1, 5, 15, 30, 60]).unwrap(), random)
        });
        let sync_tolerance = random.choice([0.0, 0.02, 0.1, 0.4]).unwrap();
        let options = CameraOptions { sync_tolerance, ..if random.bool() { padding() } else { Default::default() } };
        let run = play(&sources, &options, random);
        let time = if is_plain { |shot: &Shot| shot.stamp } else { |_: &Shot| 0 };
        assert!(run.batches.iter().all(|batch| batch.spread(time) <= nanos(sync_tolerance)), "{sources:?}");
    });
}
