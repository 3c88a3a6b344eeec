//! Blocking waits and service calls for the player's thread, all of which a signal ends.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rclrs::Client;
use rosidl_runtime_rs::Service;

use crate::ros::input::TICK;
use crate::ros::runtime::Runtime;

/// A new client's first answer can be lost to discovery, so a request is repeated after this long.
const REPEAT: Duration = Duration::from_secs(1);

pub(super) fn sleep(runtime: &Runtime, time: Duration) -> Result<()> {
    ensure!(runtime.stop.sleep(time), "the replay was stopped before the bag's end");
    Ok(())
}

/// The service's answer, or nothing if `may_wait` says no before it has come.
pub(super) fn call<S: Service>(
    runtime: &Runtime,
    client: &Client<S>,
    mut may_wait: impl FnMut() -> Result<bool>,
) -> Result<Option<S::Response>> {
    let (sender, answers) = mpsc::channel();
    let mut asked: Option<Instant> = None;
    loop {
        if asked.is_none_or(|time| time.elapsed() > REPEAT) && client.service_is_ready()? {
            let sender = sender.clone();
            drop(client.call_then(S::Request::default(), move |answer: S::Response| drop(sender.send(answer)))?);
            asked = Some(Instant::now());
        }
        match answers.recv_timeout(TICK) {
            Ok(answer) => return Ok(Some(answer)),
            Err(RecvTimeoutError::Timeout) if may_wait()? => sleep(runtime, Duration::ZERO)?,
            Err(_) => return Ok(None),
        }
    }
}
