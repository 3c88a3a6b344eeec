//! Which of a bag's topics are the cameras, their calibrations and the regions.

use anyhow::{Result, bail};

use super::Topic;
use crate::pipeline::settings::{Settings, Transport};
use crate::pipeline::topics::{camera_info_beside, compressed, without_transport};

const REGIONS: &str = "image_to_tensor_msgs/msg/Regions";

/// The topics that the user has named.
#[derive(Clone, Copy, Default)]
pub(crate) struct Choice<'a> {
    pub topic: Option<&'a str>,
    pub camera_info: Option<&'a str>,
    pub regions: Option<&'a str>,
}

impl Choice<'_> {
    /// Each camera's number in `settings`, and its topic.
    pub(super) fn cameras<'a>(&self, topics: &'a [Topic], settings: &Settings) -> Result<Vec<(usize, &'a Topic)>> {
        let cameras: Vec<_> = topics.iter().filter(|topic| topic.is_camera()).collect();
        let names = &settings.cameras.image_topics;
        let found: Vec<_> = (0..names.len()).map(|camera| of_camera(&cameras, settings, camera)).collect();
        if self.topic.is_none() && !found.is_empty() && found.iter().all(Option::is_some) {
            return Ok(found.into_iter().flatten().enumerate().collect());
        }

        let is_candidate = |topic: &&Topic| match self.topic {
            Some(wanted) => is_same(&topic.name, wanted),
            None => topic.messages > 0 || cameras.len() == 1,
        };
        let missing: Vec<_> =
            names.iter().zip(&found).filter(|(_, it)| it.is_none()).map(|(name, _)| &**name).collect();
        let (list, missing) = (list(cameras.iter().copied()), missing.join(", "));
        let topic = match (&cameras.iter().copied().filter(is_candidate).collect::<Vec<_>>()[..], self.topic) {
            ([topic], _) => *topic,
            _ if cameras.is_empty() => bail!("it has no topic of sensor_msgs/msg/Image or CompressedImage"),
            (_, Some(wanted)) => bail!("it has no image topic {wanted}. Choose one of these:{list}"),
            (_, None) if names.is_empty() => bail!("it has several image topics. Choose one with --topic:{list}"),
            (_, None) => bail!("it lacks {missing} of `image_topics`. Correct that, or choose one with --topic:{list}"),
        };
        if self.topic.is_none() && names.len() > 1 {
            log::warn!("the bag lacks {missing} of `image_topics`, so {} is converted by itself", topic.name);
        }
        Ok(vec![(number_of(&topic.name, settings)?, topic)])
    }

    /// The number of the camera that picture files are from.
    pub fn camera_of_pictures(&self, settings: &Settings) -> Result<usize> {
        number_of(self.topic.unwrap_or("a picture file"), settings)
    }

    /// Beside the image topic, as for the node, unless it was named.
    pub(super) fn camera_info<'a>(&self, topics: &'a [Topic], camera: &Topic) -> Result<&'a Topic> {
        let beside = camera_info_beside(&camera.name);
        let (wanted, infos) = (self.camera_info.unwrap_or(&beside), topics.iter().filter(|it| it.is_camera_info()));
        match infos.clone().find(|topic| is_same(&topic.name, wanted) && topic.messages > 0) {
            Some(topic) => Ok(topic),
            None => bail!(
                "`rectify` is set for {}, but it has nothing on {wanted}. Set `camera_info_url`, or name another topic \
                 with --camera-info{}",
                camera.name,
                list(infos)
            ),
        }
    }

    pub(super) fn regions<'a>(&self, topics: &'a [Topic]) -> Result<&'a Topic> {
        let all = topics.iter().filter(|topic| topic.message_type == REGIONS);
        let is_wanted = |topic: &&Topic| self.regions.is_none_or(|wanted| is_same(&topic.name, wanted));
        match all.clone().filter(is_wanted).collect::<Vec<_>>()[..] {
            [topic] => Ok(topic),
            _ if all.clone().count() == 0 => bail!("`use_regions` is set, but it has no topic of {REGIONS}"),
            _ => bail!("`use_regions` is set. Choose one of its topics with --regions:{}", list(all)),
        }
    }
}

/// The topic that the node would read for this camera. A relative name may lie in any one namespace.
fn of_camera<'a>(cameras: &[&'a Topic], settings: &Settings, camera: usize) -> Option<&'a Topic> {
    let named = &settings.cameras.image_topics[camera];
    let mut names = [named.clone(), compressed(named)];
    if settings.of_camera(camera).cameras.image_transport == Transport::Compressed {
        names.reverse();
    }
    let find = |name: &String, fits: fn(&str, &str) -> bool| match cameras
        .iter()
        .filter(|topic| topic.messages > 0 && fits(&topic.name, name))
        .collect::<Vec<_>>()[..]
    {
        [only] => Some(*only),
        _ => None,
    };
    names.iter().find_map(|name| find(name, is_same)).or_else(|| names.iter().find_map(|name| find(name, is_below)))
}

/// The camera whose settings apply to this topic.
fn number_of(topic: &str, settings: &Settings) -> Result<usize> {
    let names = &settings.cameras.image_topics;
    let place = |fits: fn(&str, &str) -> bool| {
        names.iter().position(|name| fits(without_transport(topic), without_transport(name)))
    };
    match place(is_same).or_else(|| place(is_below)) {
        Some(camera) => Ok(camera),
        None if names.len() <= 1 || settings.groups.is_empty() => Ok(0),
        None => bail!(
            "the cameras have settings of their own, and {topic} is none of them. Choose one of `image_topics` with --topic"
        ),
    }
}

fn is_same(topic: &str, name: &str) -> bool {
    topic.trim_start_matches('/') == name.trim_start_matches('/')
}

fn is_below(topic: &str, relative_name: &str) -> bool {
    topic.ends_with(&format!("/{relative_name}"))
}

fn list<'a>(topics: impl Iterator<Item = &'a Topic>) -> String {
    topics.map(|it| format!("\n  {} ({}, {} messages)", it.name, it.message_type, it.messages)).collect()
}
