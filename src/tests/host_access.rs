//! Which frames a GPU would read where they lie. That is decided without one.

use super::engine;
use super::generate::Shot;
use crate::Backend;
use crate::backend::cuda::access::HostAccess;
use crate::tensor::Padding;

/// Xavier and Orin do not cache page-locked memory.
#[test]
fn without_a_cache_only_a_frame_whose_bytes_are_each_read_once_stays_in_place() {
    let is_in_place = |encoding, words| {
        let (shot, mut answer) = (Shot::new([1280, 720], encoding, 0, false, 0), false);
        let note = |tasks: &[crate::backend::Task]| {
            answer = HostAccess::PageLocked.reads_in_place(&tasks[0]);
            assert_eq!(HostAccess::PageLocked.reads_gathered_lines(&tasks[0]), answer);
            Ok(())
        };
        let batch = engine(Backend::Cpu).plan(&super::recipe(words), [shot.entry()]).unwrap();
        batch.write(&mut Padding::default(), note).unwrap();
        answer
    };
    assert!(is_in_place("bgr8", "yolox") && is_in_place("bgr8", "resize_mode:=none"));
    assert!(!is_in_place("bayer_rggb8", "yolox"));
    for words in ["width:=1000 height:=1000", "rotate:=90", "torchvision", "rectify:=true", "tile_size:=640"] {
        assert!(!is_in_place("bgr8", words), "{words}");
    }
}
