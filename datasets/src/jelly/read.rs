//! Cuts Jelly into frames. One thread at a time decodes some, and gathers their statements while the next decodes.

use std::cell::RefCell;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;

use super::decode::Decoder;
use crate::error::Fault;
use crate::read::{Bytes, Collector, Cutter, Job, Piece, PieceReader, Whole};

const LONGEST_FRAME: u64 = 256 << 20;
const STRETCH: usize = 128 << 10;

pub(crate) fn parse<C: Collector>(job: Job<C>, bytes: Bytes, scope: usize, is_limited: bool) {
    let (bytes, decoder) = (BufReader::with_capacity(4 * STRETCH, bytes), Decoder::new(scope, is_limited));
    let frames = Frames { bytes, decoder, frame: Vec::new(), count: 0 };
    // Decoding is two thirds of the work, so more threads would only wait.
    Job { threads: job.threads.min(2), is_rejecting: false, ..job }.run(frames, || Gatherer);
}

/// A frame's number stands in for a line's.
struct Frames {
    bytes: BufReader<Bytes>,
    decoder: Decoder,
    frame: Vec<u8>,
    count: u64,
}

/// The messages of some frames, and after them empty ones whose room is used again.
#[derive(Default)]
struct Messages {
    all: Vec<RefCell<Whole>>,
    filled: usize,
    bytes: usize,
}

impl Frames {
    /// Says whether there was another frame.
    fn read_frame(&mut self) -> io::Result<bool> {
        let content = &mut self.frame;
        content.clear();
        let start = self.bytes.fill_buf()?;
        // A lone frame may come without its length, and then starts with a row that holds options.
        if self.count == 1 && matches!(start, [10, 10, 10, ..] | [10, 0..=9 | 11.., ..]) {
            return self.bytes.by_ref().take(LONGEST_FRAME).read_to_end(content).map(|_| true);
        } else if start.is_empty() {
            return Ok(false);
        }
        let (mut prefix, mut size) = ([0x80; 10], 0);
        while size < prefix.len() && (size == 0 || prefix[size - 1] >= 0x80) {
            self.bytes.read_exact(&mut prefix[size..=size])?;
            size += 1;
        }
        let length = prost::decode_length_delimiter(&prefix[..size])?;
        if length as u64 > LONGEST_FRAME {
            return Err(io::Error::other("it is longer than the limit of 256 MiB"));
        }
        content.resize(length, 0);
        self.bytes.read_exact(content).map(|()| true)
    }
}

impl Cutter for Frames {
    type Content = Messages;

    fn clear(&mut self, messages: &mut Messages) {
        (messages.filled, messages.bytes) = (0, 0);
        self.decoder.renew();
    }

    fn cut(&mut self, messages: &mut Messages) -> Result<Option<(Range<usize>, u64)>, Fault> {
        self.count += 1;
        let has_frame = self.read_frame().map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => fault(self.count, "it is cut short"),
            _ => fault(self.count, error),
        })?;
        if !has_frame {
            return Ok(None);
        }
        let start = messages.filled;
        messages.bytes += self.frame.len() + 1;
        let mut keep = |whole: &mut Whole| {
            messages.all.resize_with(messages.all.len().max(messages.filled + 1), RefCell::default);
            std::mem::swap(messages.all[messages.filled].get_mut(), whole);
            messages.filled += 1;
        };
        self.decoder.frame(&self.frame, self.count, &mut keep).map_err(|cause| fault(self.count, cause))?;
        Ok(Some((start..messages.filled, self.count)))
    }

    fn should_pause(&self, messages: &Messages) -> bool {
        let mut rest = self.bytes.buffer();
        messages.bytes > STRETCH
            || !prost::decode_length_delimiter(&mut rest).is_ok_and(|next| next <= rest.len())
    }

    fn quote(_: &Messages, _: &Piece) -> String {
        String::new()
    }
}

fn fault(frame: u64, cause: impl std::fmt::Display) -> Fault {
    Fault::at(frame, format!("frame {frame} of Jelly: {cause}"))
}

struct Gatherer;

impl PieceReader<Messages> for Gatherer {
    fn read(
        &mut self,
        messages: &Messages,
        piece: &Piece,
        collector: &mut impl Collector,
    ) -> Result<(), Fault> {
        let mut messages = messages.all[piece.range.clone()].iter();
        let added = messages.try_for_each(|whole| collector.add_whole(&mut whole.borrow_mut()));
        added.map_err(|found| fault(piece.line, found.cause))
    }
}
