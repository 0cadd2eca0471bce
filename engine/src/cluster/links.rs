//! Makes the connections of one process, and hands timely those that are for rows.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{mem, panic, thread};

use crossbeam_channel::{Receiver, bounded};
use foldhash::HashMap;
use socket2::{SockRef, TcpKeepalive};
use timely::communication::allocator::ProcessBuilder;
use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely::communication::allocator::zero_copy::stream::Stream;
use timely::communication::{AllocatorBuilder, Hooks};
use tripletide_datasets::write_frame;
use tripletide_model::parcel::pack;

use super::Cluster;
use super::wire::{Hello, Purpose, receive, release};
use crate::Error;
use crate::workers::Network;

/// How long a process waits for the others to start, which may first load much static data.
const GATHERING: Duration = Duration::from_secs(300);
const POLL: Duration = Duration::from_millis(20);
const GREETING: Duration = Duration::from_secs(2);
const LONGEST_HELLO: u64 = 1 << 20;
/// A machine that has not answered for this long is taken to be gone.
const SILENCE: Duration = Duration::from_secs(15);

/// One process's connections, by the process at the other end and their purpose.
pub(super) struct Links(pub HashMap<(usize, Purpose), TcpStream>);

/// Those that a process opens to an earlier one.
fn purposes(earlier: usize, inputs: usize) -> Vec<Purpose> {
    let to_leader = [Purpose::Control].into_iter().chain((0..inputs).map(Purpose::Parsing));
    [Purpose::Exchange].into_iter().chain(to_leader.filter(|_| earlier == 0)).collect()
}

impl Links {
    /// Connects to the earlier processes, and waits for the later ones.
    pub(super) fn gather(cluster: &Cluster, process: usize, inputs: &[Option<u64>]) -> Result<Self, Error> {
        let (hosts, deadline, mut links) =
            (cluster.hosts(), Instant::now() + GATHERING, Self(HashMap::default()));
        let listener = TcpListener::bind(&hosts[process]).map_err(|error| {
            Error::Cluster(format!("cannot listen as {}: {error}", cluster.name(process)))
        })?;
        listener.set_nonblocking(true)?;
        let wait_for = |other: usize| {
            thread::sleep(POLL);
            let missing =
                || Error::Cluster(format!("{} has not joined within {GATHERING:?}", cluster.name(other)));
            if Instant::now() < deadline { Ok(()) } else { Err(missing()) }
        };
        for (earlier, address) in hosts[..process].iter().enumerate() {
            for purpose in purposes(earlier, inputs.len()) {
                let hello = Hello {
                    release: release(),
                    processes: hosts.len(),
                    process,
                    inputs: inputs.into(),
                    purpose,
                };
                let stream = loop {
                    match connect(address) {
                        Some(stream) => break stream,
                        None if links.0.keys().any(|(known, _)| *known == earlier) => {
                            return Err(Error::Cluster(cluster.loss(earlier)));
                        }
                        None => wait_for(earlier)?,
                    }
                };
                write_frame(&stream, &pack(&hello, [], [])?)
                    .map_err(|_| Error::Cluster(cluster.loss(earlier)))?;
                links.add(earlier, purpose, stream)?;
            }
        }
        let purposes = purposes(process, inputs.len());
        let is_missing =
            |links: &Self, later| purposes.iter().any(|purpose| !links.0.contains_key(&(later, *purpose)));
        while let Some(later) = (process + 1..hosts.len()).find(|later| is_missing(&links, *later)) {
            // Whatever else connects to the port is dropped.
            match listener.accept().and_then(|(stream, _)| Ok((greet(&stream)?, stream))) {
                Ok((hello, stream)) => {
                    check(&hello, cluster, process, inputs)?;
                    links.add(hello.process, hello.purpose, stream)?;
                }
                Err(_) => wait_for(later)?,
            }
        }
        Ok(links)
    }

    fn add(&mut self, process: usize, purpose: Purpose, stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let socket = SockRef::from(&stream);
        socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(SILENCE / 3).with_interval(SILENCE / 15))?;
        // What has been parsed may wait for a slow reader of the reports, for however long.
        #[cfg(target_os = "linux")]
        socket.set_tcp_user_timeout((!matches!(purpose, Purpose::Parsing(_))).then_some(SILENCE))?;
        self.0.insert((process, purpose), stream);
        Ok(())
    }

    /// Starts timely's networking. `on_loss` is told of each process whose link breaks.
    pub(super) fn exchange(
        &mut self,
        cluster: &Cluster,
        process: usize,
        workers: usize,
        on_loss: impl Fn(usize) + Send + Sync + 'static,
    ) -> io::Result<Network> {
        let ((in_use, released), on_loss, hooks) = (bounded(0), Arc::new(on_loss), Hooks::default());
        let link = |peer| {
            let stream = self.0.remove(&(peer, Purpose::Exchange))?;
            Some(Link { stream, peer, on_loss: on_loss.clone(), released: released.clone() })
        };
        let (local, links) = (
            ProcessBuilder::new_typed_vector(workers, hooks.refill.clone(), None),
            (0..cluster.hosts().len()).map(link),
        );
        let (allocators, threads) =
            initialize_networking_from_sockets(local, links.collect(), process, workers, hooks)?;
        // Dropping this would wait for the other processes, and panic if one has died.
        mem::forget(threads);
        Ok(Network {
            allocators: allocators.into_iter().map(AllocatorBuilder::Tcp).collect(),
            in_use: Some(in_use),
        })
    }
}

fn connect(address: &str) -> Option<TcpStream> {
    address.to_socket_addrs().ok()?.find_map(|address| TcpStream::connect_timeout(&address, SILENCE).ok())
}

fn greet(stream: &TcpStream) -> io::Result<Hello> {
    stream.set_nonblocking(false)?;
    stream.set_read_timeout(Some(GREETING))?;
    let hello = receive(stream.take(LONGEST_HELLO))?.header;
    stream.set_read_timeout(None).map(|()| hello)
}

fn check(hello: &Hello, cluster: &Cluster, process: usize, inputs: &[Option<u64>]) -> Result<(), Error> {
    let problem = match hello {
        _ if hello.release != release() => {
            format!("runs release {}, and this is {}", hello.release, release())
        }
        _ if hello.processes != cluster.hosts().len()
            || !(process + 1..hello.processes).contains(&hello.process) =>
        {
            "has another list of hosts".into()
        }
        _ if hello.inputs != inputs => {
            "has other streams; give every process copies of the same files, in the same order".into()
        }
        _ => return Ok(()),
    };
    Err(Error::Cluster(format!("process {} {problem}", hello.process)))
}

/// A connection that never shows timely an error, at which it would panic on every thread.
struct Link {
    stream: TcpStream,
    peer: usize,
    on_loss: Arc<dyn Fn(usize) + Send + Sync>,
    /// Disconnects once the workers of this process are gone.
    released: Receiver<()>,
}

impl Link {
    fn or_end<T>(&self, outcome: Option<T>) -> io::Result<T> {
        outcome.ok_or_else(|| {
            (self.on_loss)(self.peer);
            let _ = self.released.recv();
            panic::resume_unwind(Box::new(()))
        })
    }

    fn carry(&self, mut carry: impl FnMut(&TcpStream) -> io::Result<usize>) -> io::Result<usize> {
        let mut attempts = std::iter::repeat_with(|| carry(&self.stream));
        let outcome = attempts
            .find(|outcome| !outcome.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::Interrupted));
        self.or_end(outcome.and_then(Result::ok).filter(|bytes| *bytes > 0))
    }
}

impl Read for Link {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.carry(|mut stream| stream.read(buffer))
    }
}

impl Write for Link {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.carry(|mut stream| stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Stream for Link {
    fn try_clone(&self) -> io::Result<Self> {
        let (on_loss, released) = (Arc::clone(&self.on_loss), self.released.clone());
        Ok(Self { stream: self.stream.try_clone()?, peer: self.peer, on_loss, released })
    }

    fn set_nonblocking(&self, nonblocking: bool) -> io::Result<()> {
        self.stream.set_nonblocking(nonblocking)
    }

    fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.or_end(self.stream.shutdown(how).ok())
    }
}
