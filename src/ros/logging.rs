//! Sends the `log` crate's records to the node's ROS logger.

use log::{Level, LevelFilter, Log, Metadata, Record};
use rclrs::{LogSeverity, Logger};

struct Bridge(Logger);

impl Log for Bridge {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with(env!("CARGO_CRATE_NAME"))
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let message = record.args().to_string().replace('\0', "\\0");
        match record.level() {
            Level::Error => rclrs::log_error!(&self.0, "{message}"),
            Level::Warn => rclrs::log_warn!(&self.0, "{message}"),
            Level::Info => rclrs::log_info!(&self.0, "{message}"),
            Level::Debug | Level::Trace => rclrs::log_debug!(&self.0, "{message}"),
        }
    }

    fn flush(&self) {}
}

pub(super) fn install(logger: &Logger) -> anyhow::Result<()> {
    // rclrs logs an error for every publisher that it is asked about, since DDS does not reveal history.
    Logger::new("QoSProfile.conversion")?.set_level(LogSeverity::Fatal)?;
    log::set_boxed_logger(Box::new(Bridge(logger.clone())))?;
    log::set_max_level(LevelFilter::Debug);
    Ok(())
}
