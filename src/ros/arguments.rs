//! Takes the parameters out of the command line before rcl sees it.

use anyhow::{Context, Result, bail};

use crate::params::Source;

pub(super) const USAGE: &str = "--ros-args [--params-file FILE]... [-p name:=value]... [-r from:=to]...";

#[derive(Debug, PartialEq)]
pub(super) struct CommandLine {
    pub for_rcl: Vec<String>,
    /// In the order given, which is how launch_ros ranks them.
    pub parameters: Vec<Source>,
}

impl CommandLine {
    /// `words` starts with the program's name.
    pub fn parse(mut words: impl Iterator<Item = String>) -> Result<Self> {
        let mut for_rcl = Vec::from_iter(words.next());
        let mut parameters = Vec::new();
        let mut is_ros_section = false;
        while let Some(word) = words.next() {
            let mut value = || words.next().with_context(|| format!("{word} needs a value"));
            match word.as_str() {
                "--ros-args" | "--" => {
                    is_ros_section = word != "--";
                    for_rcl.push(word);
                }
                _ if !is_ros_section => bail!("{word:?} would be ignored there: the arguments are {USAGE}"),
                "--params-file" => parameters.push(Source::File(value()?.into())),
                "-p" | "--param" => parameters.push(Source::Override(value()?)),
                _ => for_rcl.push(word),
            }
        }
        Ok(Self { for_rcl, parameters })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<CommandLine> {
        CommandLine::parse(line.split(' ').map(String::from))
    }

    #[test]
    fn parameters_keep_their_order_and_the_rest_goes_to_rcl() {
        let arguments = parse("node --ros-args -p a:=1 -r x:=y -- --ros-args --params-file f").unwrap();
        assert_eq!(arguments.parameters, [Source::Override("a:=1".into()), Source::File("f".into())]);
        assert_eq!(arguments.for_rcl.join(" "), "node --ros-args -r x:=y -- --ros-args");
    }

    #[test]
    fn nothing_is_ignored() {
        assert!(parse("node -p width:=3").unwrap_err().to_string().contains("--ros-args"));
        assert!(parse("node --ros-args -p").is_err());
    }
}
