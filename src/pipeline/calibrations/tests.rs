//! Cameras at 30 Hz. A calibration is known by its width, and time counts in milliseconds.

use super::*;

const MS: Nanos = SECOND / 1000;
const EPOCH: Nanos = 1000 * SECOND;

enum Event {
    Frame { stamp: Nanos },
    Info { stamp: Nanos, frame_id: &'static str, width: u32 },
}

fn stamp_of(number: i64) -> Nanos {
    EPOCH + number * 33 * MS
}

fn frames(count: i64) -> Vec<(Nanos, Event)> {
    (0..count).map(|n| (n * 33, Event::Frame { stamp: stamp_of(n) })).collect()
}

/// A message for each of these frames, which comes `late` after it.
fn infos(
    numbers: impl IntoIterator<Item = i64>,
    late: Nanos,
    frame_id: &'static str,
    width: fn(i64) -> i64,
) -> Vec<(Nanos, Event)> {
    let info = |n| (n * 33 + late, Event::Info { stamp: stamp_of(n), frame_id, width: width(n) as u32 });
    numbers.into_iter().map(info).collect()
}

/// What each frame of the camera `left` gets, and the longest wait of those after the tenth.
fn play(topics: &[&str], streams: Vec<Vec<(Nanos, Event)>>) -> (Vec<Result<i64, Missing>>, Nanos) {
    play_to(Calibrations::for_camera(&Vec::from_iter(topics.iter().map(|it| it.to_string())), 0), streams)
}

fn play_to(mut calibrations: Calibrations, streams: Vec<Vec<(Nanos, Event)>>) -> (Vec<Result<i64, Missing>>, Nanos) {
    (calibrations.demand, calibrations.timeout) = (Demand::Rectifying, 500 * MS);
    let events: Vec<_> = streams.into_iter().flatten().collect();
    let (mut tickets, mut longest_wait) = (Vec::new(), 0);
    for now in -2000..events.iter().map(|(time, _)| *time).max().unwrap() + 2000 {
        for (_, event) in events.iter().filter(|(time, _)| *time == now) {
            match *event {
                Event::Frame { stamp } => {
                    tickets.push((now, calibrations.note_frame(&Label { stamp, frame_id: "left".into() }, now * MS)));
                }
                Event::Info { stamp, frame_id, width } => {
                    let label = Label { stamp, frame_id: frame_id.into() };
                    calibrations.note_info(&label, CameraInfo { width, ..Default::default() }, now * MS);
                }
            }
            calibrations.decide(now * MS);
        }
        if calibrations.wake().is_some_and(|wake| wake <= now * MS) {
            calibrations.decide(now * MS);
        }
        let waiting = tickets.iter().skip(10).find(|(_, ticket)| ticket.get().is_none());
        longest_wait = longest_wait.max(waiting.map_or(0, |(arrived, _)| now + 1 - arrived));
    }
    let width = |(_, ticket): &(_, Ticket)| ticket.get().unwrap().clone().map(|received| received.info.width.into());
    (tickets.iter().map(width).collect(), longest_wait)
}

fn each(count: i64, width: fn(i64) -> i64) -> Vec<Result<i64, Missing>> {
    (0..count).map(|n| Ok(width(n))).collect()
}

#[test]
fn a_frame_gets_its_own_calibration_and_waits_no_longer_than_that_takes() {
    for late in [-20, 0, 1, 80, 450] {
        let found = play(&[], vec![frames(90), infos(0..90, late, "left", |n| n)]);
        assert_eq!(found, (each(90, |n| n), late.max(0)), "{late} ms late");
    }
}

#[test]
fn a_frame_whose_own_is_too_late_or_lost_gets_none_while_the_calibration_changes() {
    let (found, _) = play(&[], vec![frames(90), infos(0..90, 700, "left", |n| n)]);
    assert!(found[15..].iter().all(|it| *it == Err(Missing::Late)), "{found:?}");
    let (found, _) = play(&[], vec![frames(30), infos((0..30).filter(|&n| n != 20), 5, "left", |n| n)]);
    assert_eq!(found[19..22], [Ok(19), Err(Missing::Lost), Ok(21)]);
}

#[test]
fn a_steady_calibration_serves_through_losses_and_after_its_last_message() {
    let (found, _) = play(&[], vec![frames(120), infos((0..60).filter(|n| n % 7 != 3), 5, "left", |_| 1)]);
    assert_eq!(found, each(120, |_| 1));
    let (found, _) = play(&[], vec![frames(120), infos(0..20, 5, "left", |n| n)]);
    assert!(found[20..].iter().all(|it| matches!(it, Ok(19) | Err(Missing::Late))) && found[90] == Ok(19));
}

#[test]
fn an_occasional_change_applies_from_its_own_frame_on_and_costs_no_wait() {
    let changes = || infos([-100, 30, 60], -1, "left", |n| n.max(0));
    let (found, wait) = play(&[], vec![frames(90), changes(), infos([-61], 61 * 33 - 1900, "left", |_| 0)]);
    assert_eq!((found, wait), (each(90, |n| n / 30 * 30), 0));
    let (found, _) = play(&[], vec![frames(90), infos((0..90).step_by(3), 80, "left", |n| n)]);
    assert_eq!(found[9..], each(90, |n| n / 3 * 3)[9..]);
}

#[test]
fn a_change_without_a_useful_stamp_applies_from_its_arrival() {
    for stamps in [[0, 0], [1, 2], [EPOCH * 2, EPOCH * 2 + SECOND]] {
        let info = |time, stamp, width| (time, Event::Info { stamp, frame_id: "left", width });
        let found = play(&[], vec![frames(60), vec![info(-10, stamps[0], 0), info(985, stamps[1], 1)]]);
        assert_eq!(found, (each(60, |n| n / 30), 0), "{stamps:?}");
    }
}

#[test]
fn a_neighbours_calibration_never_serves_even_if_it_comes_first_and_more_often() {
    let right = || infos(0..400, -1, "right", |n| 1000 + n);
    assert_eq!(play(&[], vec![frames(400), right(), infos([30], 0, "left", |_| 1)]).0, each(400, |_| 1));
    let (found, _) = play(&[], vec![frames(60), right(), infos(0..60, 0, "top", |_| 2)]);
    assert!(found.iter().all(|it| matches!(it, Err(Missing::ForOthers { .. }))));
}

#[test]
fn a_lone_calibration_with_another_id_serves_unless_the_topic_has_two_cameras() {
    let streams = || vec![frames(90), infos(0..90, 1, "optical", |n| n)];
    assert_eq!(play(&["/left/image", "/right/image"], streams()).0, each(90, |n| n));
    assert!(play(&["/stereo/left", "/stereo/right/compressed"], streams()).0.iter().all(Result::is_err));
}

#[test]
fn two_calibrations_under_one_header_serve_nobody() {
    let (found, _) = play(&[], vec![infos(-2..30, -2, "left", |_| 1), infos(-2..30, -1, "left", |_| 2), frames(30)]);
    assert_eq!(found, vec![Err(Missing::Contested); 30]);
}

#[test]
fn a_bag_that_loops_gets_the_same_calibrations_again() {
    let pass = |start: Nanos| {
        let events = [frames(40), infos(0..40, 2, "left", |n| n / 10)].into_iter().flatten();
        events.map(|(time, event)| (start + time, event)).collect()
    };
    assert_eq!(play(&[], vec![pass(0), pass(1500)]).0, each(80, |n| n % 40 / 10));
}

fn looping(length: Nanos, pass: impl Fn() -> [Vec<(Nanos, Event)>; 2]) -> Vec<Vec<(Nanos, Event)>> {
    let from = |start: Nanos| pass().into_iter().flatten().map(|(time, event)| (start + time, event)).collect();
    vec![from(0), from(length)]
}

#[test]
fn so_does_a_long_one_with_a_single_change_or_with_more_than_are_remembered() {
    let once = looping(7000, || [frames(200), infos([0, 150], -1, "left", |n| n)]);
    assert_eq!(play(&[], once).0, each(400, |n| n % 200 / 150 * 150));
    let always = looping(10_500, || [frames(300), infos(0..300, 80, "left", |n| n)]);
    assert_eq!(play(&[], always).0, each(600, |n| n % 300));
}

#[test]
fn in_a_recording_the_first_change_applies_from_its_own_frame_even_if_it_comes_late() {
    let mut calibrations = Calibrations::for_camera(&[], 0);
    calibrations.foresee(&Label { stamp: stamp_of(0), frame_id: "left".into() }, CameraInfo::default());
    let (found, _) = play_to(calibrations, vec![frames(120), infos([0, 90], 80, "left", |n| n)]);
    assert_eq!(found, each(120, |n| n / 90 * 90));
}

#[test]
fn a_lone_calibration_may_come_back_under_another_id() {
    let streams = vec![frames(240), infos(0..60, 1, "optical", |_| 1), infos(150..240, 1, "renamed", |_| 2)];
    assert_eq!(play(&[], streams).0[151..], each(89, |_| 2));
}

#[test]
fn two_messages_in_a_row_show_that_each_frame_now_has_its_own() {
    let (found, _) = play(&[], vec![frames(60), infos([-100], 2000, "left", |_| 0), infos(30..60, 5, "left", |n| n)]);
    assert_eq!(found[32..], each(60, |n| n)[32..]);
}

#[test]
fn where_a_neighbour_has_the_same_id_only_a_frames_very_stamp_tells_the_calibrations_apart() {
    let beside_twin = |streams| {
        let mut calibrations = Calibrations::for_camera(&["/stereo/a".into(), "/stereo/b".into()], 0);
        calibrations.note_frame_id(1, "left");
        play_to(calibrations, streams).0
    };
    let info = |time, stamp, width| (time, Event::Info { stamp, frame_id: "left", width });
    for stamps in [[0, 0], [SECOND, 2 * SECOND], [2 * SECOND, SECOND]] {
        let latched = vec![info(-20, stamps[0], 1), info(-10, stamps[1], 2)];
        assert_eq!(beside_twin(vec![frames(30), latched]), vec![Err(Missing::Contested); 30], "{stamps:?}");
    }
    assert_eq!(beside_twin(vec![frames(30), vec![info(-10, 0, 1)]]), each(30, |_| 1));
    let twins = (0..30).map(|n| info(n * 33 + 10, stamp_of(n) + 10 * MS, 2)).collect();
    assert_eq!(beside_twin(vec![frames(30), infos(0..30, 1, "left", |_| 1), twins]), each(30, |_| 1));
}

#[test]
fn a_message_that_is_stamped_a_moment_after_its_frame_is_that_frames() {
    let info = |n| (n * 33 + 5, Event::Info { stamp: stamp_of(n) + MS, frame_id: "left", width: n as u32 });
    assert_eq!(play(&[], vec![frames(60), (0..60).map(info).collect()]).0, each(60, |n| n));
}

#[test]
fn a_change_just_before_the_first_frame_is_not_taken_for_one_with_each_frame() {
    let changes = [infos([-900], 28_000, "left", |_| 1), infos([-30], 0, "left", |_| 2)];
    assert_eq!(play(&[], [frames(30)].into_iter().chain(changes).collect()).0, each(30, |_| 2));
}

#[test]
fn a_slow_cameras_first_frame_waits_for_its_own_though_earlier_messages_have_come() {
    let frames = [0, 30, 60].map(|n| (n * 33, Event::Frame { stamp: stamp_of(n) })).into();
    let found = play(&[], vec![frames, infos([-60, -30, 0, 30, 60], 80, "left", |n| n + 60)]).0;
    assert_eq!(found, [Ok(60), Ok(90), Ok(120)]);
}

#[test]
fn frames_from_before_the_topic_was_heard_take_its_first_calibration_only_if_that_is_steady() {
    let (found, _) = play(&[], vec![frames(30), infos(5..30, 80, "left", |n| n)]);
    assert_eq!((&found[..5], &found[5..]), (&vec![Err(Missing::Lost); 5][..], &each(30, |n| n)[5..]));
    assert_eq!(play(&[], vec![frames(30), infos(5..30, 80, "left", |_| 1)]).0, each(30, |_| 1));
}

#[test]
fn a_frame_waits_behind_one_whose_message_is_held_up() {
    let frames = [(0, 30), (100, 90)].map(|(time, n)| (time, Event::Frame { stamp: stamp_of(n) })).into();
    let info = |time, n| (time, Event::Info { stamp: stamp_of(n), frame_id: "left", width: n as u32 });
    assert_eq!(play(&[], vec![frames, vec![info(-20, 0), info(170, 30), info(180, 90)]]).0, [Ok(30), Ok(90)]);
}
