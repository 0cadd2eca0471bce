//! The flags that make `run` or `serve` one process of several.

use std::path::{Path, PathBuf};

use tripletide::{Cluster, Input};

use crate::console::say;
use crate::failure::Failure;
use crate::inputs::open;

#[derive(clap::Args)]
pub(crate) struct ClusterFlags {
    /// The processes that share the work, as one HOST:PORT to a line. Their network must be trusted
    #[arg(long, value_name = "FILE", requires = "process")]
    hosts: Option<PathBuf>,
    /// Which of those this is, from 0. Start each with the same command; process 0 writes the reports
    #[arg(long, value_name = "N", requires = "hosts")]
    process: Option<usize>,
}

pub(crate) enum Role {
    /// This is process 0, or the only one.
    Lead(Option<Cluster>),
    /// It has assisted another until that was done.
    Done,
}

impl ClusterFlags {
    /// Unless this is process 0, assists that one with the given streams.
    pub(crate) fn take_role<'a>(&self, streams: impl Iterator<Item = &'a Path>) -> Result<Role, Failure> {
        let Some((path, process)) = self.hosts.as_ref().zip(self.process) else {
            return Ok(Role::Lead(None));
        };
        let cluster = Cluster::read(Input::file(path)?)?;
        let count = cluster.hosts().len();
        let Some(address) = cluster.hosts().get(process) else {
            return Err(Failure::Usage(format!(
                "--process is from 0 to {}, for the addresses in {}",
                count - 1,
                path.display()
            )));
        };
        if process == 0 {
            return Ok(Role::Lead((count > 1).then_some(cluster)));
        }
        let inputs = streams.map(open).collect::<Result<_, _>>()?;
        say(&format!(
            "process {process} of {count}, at {address}, works for process 0 at {}",
            cluster.hosts()[0]
        ));
        Ok(cluster.assist(process, inputs).map(|()| Role::Done)?)
    }
}
