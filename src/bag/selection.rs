//! Which of a bag's topics are the cameras, their calibrations and the regions.

use anyhow::{Context, Result, bail, ensure};

use super::Topic;
use crate::pipeline::topics::{camera_info_beside, sub_topic, without_transport};
use crate::settings::{Settings, Transport};

const REGIONS: &str = "image_to_tensor_msgs/msg/Regions";

/// The topics that the user has named.
#[derive(clap::Args)]
pub(crate) struct TopicSelection {
    /// The one image topic to convert, if the bag has more and `image_topics` is not to batch them
    #[arg(long)]
    pub topic: Option<String>,
    /// The calibration's topic for `rectify`, if it is not beside the image topic
    #[arg(long, value_name = "TOPIC")]
    pub camera_info: Option<String>,
    /// The topic for `use_regions`, if the bag has more than one
    #[arg(long, value_name = "TOPIC")]
    pub regions: Option<String>,
}

impl TopicSelection {
    /// Each camera's number in `settings`, and its topic.
    pub(super) fn cameras<'a>(&self, topics: &'a [Topic], settings: &Settings) -> Result<Vec<(usize, &'a Topic)>> {
        let images: Vec<_> = topics.iter().filter(|topic| topic.is_camera()).collect();
        ensure!(!topics.is_empty(), "it has no topic of images or video, nor any other");
        ensure!(
            !images.is_empty(),
            "it has no topic of images or video. Its topics are:{}",
            list(&Vec::from_iter(topics))
        );
        let choices = list(&images);
        if let Some(wanted) = self.topic.as_deref() {
            let topic = only(&images, |topic| is_same(&topic.name, wanted))
                .with_context(|| format!("it has no image topic {wanted}. Choose one of these:{choices}"))?;
            return Ok(vec![(camera_of_topic(&topic.name, settings)?, topic)]);
        }

        let names = &settings.cameras.image_topics;
        let mut found = Vec::new();
        let mut missing = Vec::new();
        for (camera, name) in names.iter().enumerate() {
            match topic_of_camera(&images, settings, camera) {
                Some(topic) => found.push((camera, topic)),
                None => missing.push(name.as_str()),
            }
        }
        if !names.is_empty() && missing.is_empty() {
            return Ok(found);
        }
        let missing = missing.join(", ");
        let Some(topic) = only(&images, |topic| topic.messages > 0 || images.len() == 1) else {
            ensure!(!names.is_empty(), "it has several image topics. Choose one with --topic:{choices}");
            bail!("it lacks {missing} of `image_topics`. Correct that, or choose one with --topic:{choices}");
        };
        if names.len() > 1 {
            log::warn!("the bag lacks {missing} of `image_topics`, so {} is converted by itself", topic.name);
        }
        Ok(vec![(camera_of_topic(&topic.name, settings)?, topic)])
    }

    /// The number of the camera that picture files are from.
    pub fn camera_of_pictures(&self, settings: &Settings) -> Result<usize> {
        camera_of_topic(self.topic.as_deref().unwrap_or("a picture file"), settings)
    }

    /// The topic that was named, or else the one beside the camera's, as for the node.
    pub(super) fn camera_info<'a>(&self, topics: &'a [Topic], camera: &Topic) -> Result<&'a Topic> {
        let wanted = self.camera_info.as_deref().map_or_else(|| camera_info_beside(&camera.name), String::from);
        let infos: Vec<_> = topics.iter().filter(|topic| topic.is_camera_info()).collect();
        match infos.iter().find(|topic| is_same(&topic.name, &wanted) && topic.messages > 0) {
            Some(topic) => Ok(topic),
            None => bail!(
                "`rectify` is set for {}, but it has nothing on {wanted}. Set `camera_info_url`, or name another topic \
                 with --camera-info{}",
                camera.name,
                list(&infos)
            ),
        }
    }

    pub(super) fn regions<'a>(&self, topics: &'a [Topic]) -> Result<&'a Topic> {
        let regions: Vec<_> = topics.iter().filter(|topic| topic.message_type == REGIONS).collect();
        ensure!(!regions.is_empty(), "`use_regions` is set, but it has no topic of {REGIONS}");
        let chosen = only(&regions, |topic| self.regions.as_ref().is_none_or(|wanted| is_same(&topic.name, wanted)));
        chosen.with_context(|| {
            format!("`use_regions` is set. Choose one of its topics with --regions:{}", list(&regions))
        })
    }
}

/// The topic that the node would read for this camera. A relative name may lie in any one namespace.
fn topic_of_camera<'a>(images: &[&'a Topic], settings: &Settings, camera: usize) -> Option<&'a Topic> {
    let named = &settings.cameras.image_topics[camera];
    let transport = settings.of_camera(camera).cameras.image_transport;
    let mut names = vec![sub_topic(named, transport), named.clone()];
    names.extend(Transport::ALL.iter().map(|&other| sub_topic(named, other)));
    let find = |matches: fn(&str, &str) -> bool| {
        names.iter().find_map(|name| only(images, |topic| topic.messages > 0 && matches(&topic.name, name)))
    };
    find(is_same).or_else(|| find(is_below))
}

/// The number of the camera whose settings apply to this topic.
fn camera_of_topic(topic: &str, settings: &Settings) -> Result<usize> {
    let names = &settings.cameras.image_topics;
    for matches in [is_same, is_below] {
        if let Some(camera) = names.iter().position(|name| matches(without_transport(topic), without_transport(name))) {
            return Ok(camera);
        }
    }
    ensure!(
        names.len() <= 1 || settings.groups.is_empty(),
        "the cameras have settings of their own, and {topic} is none of them. Choose one of `image_topics` with --topic"
    );
    Ok(0)
}

/// The topic that is wanted, if exactly one is.
fn only<'a>(topics: &[&'a Topic], is_wanted: impl Fn(&Topic) -> bool) -> Option<&'a Topic> {
    let wanted: Vec<_> = topics.iter().filter(|topic| is_wanted(topic)).collect();
    if let [topic] = wanted[..] { Some(topic) } else { None }
}

fn is_same(topic: &str, name: &str) -> bool {
    topic.trim_start_matches('/') == name.trim_start_matches('/')
}

fn is_below(topic: &str, relative_name: &str) -> bool {
    topic.ends_with(&format!("/{relative_name}"))
}

fn list(topics: &[&Topic]) -> String {
    topics.iter().map(|it| format!("\n  {} ({}, {} messages)", it.name, it.message_type, it.messages)).collect()
}
