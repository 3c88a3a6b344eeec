//! Blocking waits and service calls for the player's thread, all of which a signal ends.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rclrs::{Client, Promise};
use rosidl_runtime_rs::Service;

use crate::ros::runtime::Runtime;
use crate::ros::subscription::TICK;

/// A new client's first answer can be lost to discovery, so a request is repeated after this long.
const REPEAT: Duration = Duration::from_secs(1);

pub(super) fn sleep(runtime: &Runtime, time: Duration) -> Result<()> {
    ensure!(runtime.lifecycle.sleep(time), "the replay was stopped before the bag's end");
    Ok(())
}

/// Sleeps between two looks at something that has been waited for since `start`: briefly at first, and longer later.
pub(super) fn pause(runtime: &Runtime, start: Instant) -> Result<()> {
    sleep(runtime, (start.elapsed() / 10).clamp(Duration::from_micros(100), TICK))
}

/// The service's answer, or nothing if `may_wait` says no to the time that has passed.
pub(super) fn call<S: Service>(
    runtime: &Runtime,
    client: &Client<S>,
    request: &S::Request,
    may_wait: impl Fn(Duration) -> bool,
) -> Result<Option<S::Response>> {
    let start = Instant::now();
    let mut asked = None::<Instant>;
    let mut requests = Vec::<Promise<S::Response>>::new();
    while may_wait(start.elapsed()) {
        if asked.is_none_or(|time| time.elapsed() > REPEAT) && client.service_is_ready()? {
            requests.push(client.call(request)?);
            asked = Some(Instant::now());
        }
        pause(runtime, start)?;
        if let Some(answer) = requests.iter_mut().find_map(|request| request.try_recv().ok()?) {
            return Ok(Some(answer));
        }
    }
    Ok(None)
}
