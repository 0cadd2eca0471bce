//! Sorts more than fits in memory: sorted runs go to a temporary file, and are merged from it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::vec;

use serde::Serialize;
use serde::de::DeserializeOwned;

const RUN: usize = 100_000;
/// How many items of each run are in memory during the merge.
const BLOCK: usize = 256;

/// A stable sort of values by key.
pub(super) struct Sorter<K, V> {
    file: File,
    unsorted: Vec<(K, V)>,
    runs: Vec<Run<K, V>>,
}

struct Run<K, V> {
    blocks: vec::IntoIter<Range<u64>>,
    items: vec::IntoIter<(K, V)>,
    /// The value that goes with this run's key in the heap.
    head: Option<V>,
}

/// The items of a [`Sorter`], in order.
pub(super) struct Sorted<K, V> {
    file: File,
    runs: Vec<Run<K, V>>,
    heads: BinaryHeap<Reverse<(K, usize)>>,
}

impl<K: Ord + Serialize + DeserializeOwned, V: Serialize + DeserializeOwned> Sorter<K, V> {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self { file: tempfile::tempfile()?, unsorted: Vec::new(), runs: Vec::new() })
    }

    pub(super) fn push(&mut self, key: K, value: V) -> io::Result<()> {
        self.unsorted.push((key, value));
        if self.unsorted.len() == RUN { self.write_run() } else { Ok(()) }
    }

    fn write_run(&mut self) -> io::Result<()> {
        self.unsorted.sort_by(|(a, _), (b, _)| a.cmp(b));
        let mut blocks = Vec::new();
        for block in self.unsorted.chunks(BLOCK) {
            let start = self.file.stream_position()?;
            let bytes = postcard::to_vec(block).map_err(io::Error::other)?;
            self.file.write_all(&bytes)?;
            blocks.push(start..start + bytes.len() as u64);
        }
        self.unsorted.clear();
        self.runs.push(Run { blocks: blocks.into_iter(), items: Vec::new().into_iter(), head: None });
        Ok(())
    }

    pub(super) fn finish(mut self) -> io::Result<Sorted<K, V>> {
        self.write_run()?;
        let mut sorted = Sorted { file: self.file, runs: self.runs, heads: BinaryHeap::new() };
        (0..sorted.runs.len()).try_for_each(|run| sorted.advance(run))?;
        Ok(sorted)
    }
}

impl<K: Ord + DeserializeOwned, V: DeserializeOwned> Sorted<K, V> {
    pub(super) fn next(&mut self) -> io::Result<Option<V>> {
        let Some(Reverse((_, run))) = self.heads.pop() else { return Ok(None) };
        let value = self.runs[run].head.take();
        self.advance(run)?;
        Ok(value)
    }

    fn advance(&mut self, index: usize) -> io::Result<()> {
        let run = &mut self.runs[index];
        if run.items.len() == 0
            && let Some(block) = run.blocks.next()
        {
            let mut bytes = vec![0; (block.end - block.start) as usize];
            self.file.seek(SeekFrom::Start(block.start))?;
            self.file.read_exact(&mut bytes)?;
            run.items = postcard::from_bytes::<Vec<(K, V)>>(&bytes).map_err(io::Error::other)?.into_iter();
        }
        if let Some((key, value)) = run.items.next() {
            run.head = Some(value);
            self.heads.push(Reverse((key, index)));
        }
        Ok(())
    }
}
