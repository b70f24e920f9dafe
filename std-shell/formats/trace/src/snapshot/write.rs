//! From a trace to a snapshot, in the few opcodes that PyTorch's viewer knows.

use std::collections::HashMap;
use std::io::{self, Write};
use std::ops::Range;

use tenure_core::pool::{Growable, Pool};
use tenure_core::{GIB, MIB};

use crate::{Op, Trace};

/// The `user_metadata` of the `snapshot` entries with which we mark steps.
pub(super) const END_OF_STEP: &str = "end of step";
/// PyTorch's own units.
const GRAIN: u64 = 512;
const PAGE: u64 = 2 * MIB;
/// The viewer's numbers are doubles.
const LARGEST: u64 = 1 << 53;
/// The viewer passes a batch as the arguments of one call.
const BATCH: usize = 1000;

impl Trace {
    /// Writes a snapshot for `torch.cuda._memory_viz` and PyTorch's viewer.
    ///
    /// Blocks keep their addresses, or are placed by a pool if the trace has none. Each run of
    /// addresses that blocks ever use is one segment. Empty blocks are left out, as PyTorch does.
    ///
    /// # Errors
    /// Those of `out`, or the blocks need more than the 2^53 bytes that the viewer can count.
    pub fn write_snapshot(&self, out: impl Write) -> io::Result<()> {
        let blocks = self.logged_places().map_or_else(|| self.pooled_places(), Ok)?;
        let segments = segments_of(&blocks);
        let mut pickler = Pickler { out, texts: HashMap::new(), batches: Vec::new() };
        pickler.raw(b"\x80\x02}(")?;
        pickler.text("segments")?;
        self.write_segments(&mut pickler, &blocks, &segments)?;
        pickler.text("device_traces")?;
        pickler.raw(b"](")?;
        self.write_entries(&mut pickler, &blocks, &segments)?;
        pickler.raw(b"eu.")
    }

    fn survivors(&self, blocks: &[Range<u64>]) -> Vec<usize> {
        let mut alive: Vec<_> = self.never_freed().filter(|&it| !blocks[it].is_empty()).collect();
        alive.sort_by_key(|&index| blocks[index].start);
        alive
    }

    /// `None` if an address is missing or too high, or if the last blocks overlap.
    fn logged_places(&self) -> Option<Vec<Range<u64>>> {
        let place = |(index, request): (usize, &crate::Request)| {
            let start = self.address(index)?;
            Some(start..start.checked_add(request.bytes).filter(|&end| end < LARGEST)?)
        };
        let blocks: Vec<_> =
            self.requests().iter().enumerate().map(place).collect::<Option<_>>()?;
        let are_apart = |two: &[usize]| blocks[two[0]].end <= blocks[two[1]].start;
        self.survivors(&blocks).windows(2).all(are_apart).then_some(blocks)
    }

    fn pooled_places(&self) -> io::Result<Vec<Range<u64>>> {
        let too_large = |_| io::Error::other("a snapshot cannot hold more than 2^53 bytes");
        let mut pool = Pool::<Growable>::new(GIB..LARGEST - PAGE, GRAIN).map_err(too_large)?;
        let (mut taken, mut places) = (Vec::new(), Vec::new());
        for &op in self.ops() {
            match op {
                Op::Allocate(index) => {
                    let block =
                        pool.allocate(self.requests()[index].bytes, 1).map_err(too_large)?;
                    places.push(block.address()..block.address() + block.size());
                    taken.push(Some(block));
                }
                Op::Free(index) => drop(taken[index].take().map(|block| pool.free(block))),
                Op::EndStep => {}
            }
        }
        Ok(places)
    }

    fn write_segments<'t>(
        &'t self,
        pickler: &mut Pickler<'t, impl Write>,
        blocks: &[Range<u64>],
        segments: &[Range<u64>],
    ) -> io::Result<()> {
        let mut survivors = self.survivors(blocks).into_iter().peekable();
        pickler.begin_list()?;
        for segment in segments {
            pickler.begin_item()?;
            pickler.text("blocks")?;
            pickler.begin_list()?;
            // Blocks tile their segment, the free ones included.
            let (mut address, mut allocated) = (segment.start, 0);
            while address < segment.end {
                let request = survivors.next_if(|&index| blocks[index].start == address);
                let next = survivors.peek().map_or(u64::MAX, |&index| blocks[index].start);
                let room = next.min(segment.end) - address;
                let requested = request.map_or(0, |index| self.requests()[index].bytes);
                let size = request.map_or(room, |_| requested.next_multiple_of(GRAIN).min(room));
                pickler.begin_item()?;
                pickler.numbers([("address", address), ("size", size)])?;
                pickler.numbers([("requested_size", requested)])?;
                pickler.word("state", request.map_or("inactive", |_| "active_allocated"))?;
                pickler.frames(request.map_or("", |index| self.label(index)))?;
                pickler.raw(b"u")?;
                address += size;
                allocated += request.map_or(0, |_| size);
            }
            pickler.end_list()?;
            pickler.numbers([("device", 0), ("stream", 0), ("address", segment.start)])?;
            pickler.numbers([("total_size", segment.end - segment.start)])?;
            pickler.numbers([("allocated_size", allocated), ("active_size", allocated)])?;
            pickler.word("segment_type", "large")?;
            pickler.frames("")?;
            pickler.raw(b"u")?;
        }
        pickler.end_list()
    }

    fn write_entries<'t>(
        &'t self,
        pickler: &mut Pickler<'t, impl Write>,
        blocks: &[Range<u64>],
        segments: &[Range<u64>],
    ) -> io::Result<()> {
        let (mut is_taken, mut events) = (vec![false; segments.len()], 0);
        pickler.begin_list()?;
        for &op in self.ops() {
            let micros = self.micros(events).min(LARGEST);
            events += usize::from(op != Op::EndStep);
            let mut entry = |action, place: &Range<u64>, label| {
                pickler.begin_item()?;
                pickler.word("action", action)?;
                pickler.numbers([("addr", place.start), ("size", place.end - place.start)])?;
                pickler.numbers([("stream", 0), ("time_us", micros)])?;
                if op == Op::EndStep {
                    pickler.word("user_metadata", END_OF_STEP)?;
                }
                pickler.frames(label)?;
                pickler.raw(b"u")
            };
            match op {
                Op::Allocate(index) | Op::Free(index) if blocks[index].is_empty() => {}
                Op::Allocate(index) => {
                    let segment = segments.partition_point(|it| it.end <= blocks[index].start);
                    if !std::mem::replace(&mut is_taken[segment], true) {
                        entry("segment_alloc", &segments[segment], "")?;
                    }
                    entry("alloc", &blocks[index], self.label(index))?;
                }
                Op::Free(index) => {
                    entry("free_requested", &blocks[index], self.label(index))?;
                    entry("free_completed", &blocks[index], self.label(index))?;
                }
                Op::EndStep => entry("snapshot", &(0..0), "")?,
            }
        }
        pickler.end_list()
    }
}

fn segments_of(blocks: &[Range<u64>]) -> Vec<Range<u64>> {
    let is_small = blocks.iter().all(|block| block.end - block.start < MIB);
    let unit = if is_small { GRAIN } else { PAGE };
    let widened = |block: &Range<u64>| block.start / unit * unit..block.end.next_multiple_of(unit);
    let mut segments: Vec<_> = blocks.iter().filter(|it| !it.is_empty()).map(widened).collect();
    segments.sort_unstable_by_key(|segment| segment.start);
    segments.dedup_by(|next, run| {
        let joins = next.start <= run.end;
        run.end = if joins { run.end.max(next.end) } else { run.end };
        joins
    });
    segments
}

struct Pickler<'t, W> {
    out: W,
    /// Each text is written once, and then named by its place in the memo.
    texts: HashMap<&'t str, u32>,
    /// For each open list, the items in its current batch.
    batches: Vec<usize>,
}

impl<'t, W: Write> Pickler<'t, W> {
    fn raw(&mut self, opcodes: &[u8]) -> io::Result<()> {
        self.out.write_all(opcodes)
    }

    fn with_word(&mut self, opcode: u8, word: u32) -> io::Result<()> {
        let [a, b, c, d] = word.to_le_bytes();
        self.raw(&[opcode, a, b, c, d])
    }

    fn text(&mut self, text: &'t str) -> io::Result<()> {
        match self.texts.get(text) {
            Some(&index @ ..256) => self.raw(&[b'h', index as u8]),
            Some(&index) => self.with_word(b'j', index),
            None => {
                let index = self.texts.len() as u32;
                self.texts.insert(text, index);
                self.with_word(b'X', text.len() as u32)?;
                self.raw(text.as_bytes())?;
                self.with_word(b'r', index)
            }
        }
    }

    fn word(&mut self, key: &'t str, word: &'t str) -> io::Result<()> {
        self.text(key).and_then(|()| self.text(word))
    }

    fn numbers<const N: usize>(&mut self, pairs: [(&'t str, u64); N]) -> io::Result<()> {
        pairs.into_iter().try_for_each(|(key, number)| {
            self.text(key)?;
            match i32::try_from(number) {
                Ok(_) => self.with_word(b'J', number as u32),
                Err(_) => self.raw(b"\x8a\x08").and_then(|()| self.raw(&number.to_le_bytes())),
            }
        })
    }

    fn frames(&mut self, label: &'t str) -> io::Result<()> {
        self.text("frames")?;
        if label.is_empty() {
            return self.raw(b"]");
        }
        self.raw(b"](}(")?;
        self.word("name", label)?;
        self.word("filename", "")?;
        self.numbers([("line", 0)])?;
        self.raw(b"ue")
    }

    fn begin_list(&mut self) -> io::Result<()> {
        self.batches.push(0);
        self.raw(b"](")
    }

    /// Opens a dict in the innermost list. `u` closes it.
    fn begin_item(&mut self) -> io::Result<()> {
        let batch = self.batches.last_mut().expect("a list is open");
        let is_full = *batch == BATCH;
        *batch = if is_full { 1 } else { *batch + 1 };
        self.raw(if is_full { b"e(}(" } else { b"}(" })
    }

    fn end_list(&mut self) -> io::Result<()> {
        self.batches.pop();
        self.raw(b"e")
    }
}
