//! Workers in several processes, which exchange rows through timely's own networking.
//!
//! Process 0 plans, sequences and reports. The others are told what to build, are sent the static
//! data and their share of the events, and parse their share of a replay's files.

mod follower;
mod leader;
mod links;
mod wire;

use tripletide_datasets::{DataError, Input};

pub(crate) use self::leader::Leader;
use crate::Error;

const LONGEST_FILE: usize = 1 << 20;

/// The addresses of the processes that share a job. The network between them must be trusted: they do
/// not authenticate each other, and nothing is encrypted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cluster {
    hosts: Vec<String>,
}

impl Cluster {
    /// Reads one `HOST:PORT` from each line, that of process 0 first. Empty lines, and all after `#`, are left out.
    pub fn read(input: Input) -> Result<Self, DataError> {
        let (file, mut hosts) = (input.name().to_owned(), Vec::new());
        let error = |line, cause| DataError { file: file.clone(), line, column: None, cause };
        for (number, line) in (1..).zip(input.read_text(LONGEST_FILE)?.lines()) {
            let address = line.split('#').next().unwrap_or_default().trim().to_lowercase();
            let is_valid = address.rsplit_once(':').is_some_and(|(host, port)| {
                !host.is_empty()
                    && !host.contains([' ', '\t', ',', ';', '/'])
                    && port.parse::<u16>().is_ok_and(|port| port > 0)
            });
            match address {
                _ if address.is_empty() => {}
                _ if hosts.contains(&address) => {
                    return Err(error(Some(number), format!("{address} is given twice")));
                }
                _ if is_valid => hosts.push(address),
                _ => {
                    return Err(error(
                        Some(number),
                        format!("expected one HOST:PORT, such as 10.0.0.1:2101, and not `{address}`"),
                    ));
                }
            }
        }
        if hosts.is_empty() { Err(error(None, "there are no addresses".into())) } else { Ok(Self { hosts }) }
    }

    /// The address of each process.
    pub fn hosts(&self) -> &[String] {
        &self.hosts
    }

    /// Works as one of the processes other than 0, until the replay or the hub of that one has ended. For a
    /// replay, `inputs` are copies of its streams, in the same order.
    pub fn assist(&self, process: usize, inputs: Vec<Input>) -> Result<(), Error> {
        if !(1..self.hosts.len()).contains(&process) {
            return Err(Error::Invalid(format!(
                "a cluster of {} processes has no assistant {process}",
                self.hosts.len()
            )));
        }
        follower::assist(self, process, inputs)
    }

    fn name(&self, process: usize) -> String {
        format!("process {process} at {}", self.hosts[process])
    }

    fn loss(&self, process: usize) -> String {
        format!("{} has stopped or cannot be reached", self.name(process))
    }
}
