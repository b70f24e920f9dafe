//! From events to figures.

use core::cell::{Cell, RefCell};
use core::fmt;

// The counts guard no data, so loom has nothing to check in them.
use portable_atomic::{AtomicUsize, Ordering::Relaxed};

use super::sealed::Sealed;
use super::{Finally, Fixed, Record, Recorder, Stats, Storage};
use crate::Event;
use crate::name::Name;

/// What a [`Counted`](super::Counted) allocator tells: a [`Meter`] or a [`SharedMeter`].
pub trait Observer: Sealed {
    #[doc(hidden)]
    fn see(&self, event: Event);
    #[doc(hidden)]
    fn stats(&self, in_use_bytes: u64) -> Stats;
}

/// Counts for one thread, with no atomic instruction, and feeds a [`Recorder`] if it has one.
pub struct Meter<L = Fixed<0>> {
    name: Name,
    total: Cell<u64>,
    peak: Cell<u64>,
    live: Cell<u64>,
    recorder: RefCell<Option<Recorder<L>>>,
}

impl Meter {
    /// A meter that keeps only the figures.
    pub const fn new(name: &str) -> Self {
        Self::starting_at(Name::new(name), 0)
    }
}

impl<L: Storage> Meter<L> {
    /// A meter that keeps the timeline too.
    pub fn recording(name: &str, recorder: Recorder<L>) -> Self {
        let meter = Self::starting_at(Name::new(name), 0);
        meter.start_recording(recorder);
        meter
    }

    pub(crate) const fn starting_at(name: Name, live: u64) -> Self {
        let (total, peak, live) = (Cell::new(live), Cell::new(live), Cell::new(live));
        Self { name, total, peak, live, recorder: RefCell::new(None) }
    }

    /// Records from now on, in place of any earlier recorder.
    pub(crate) fn start_recording(&self, mut recorder: Recorder<L>) {
        recorder.add(Record::Began { name: self.name.as_str(), live_bytes: self.live.get() });
        self.recorder.replace(Some(recorder));
    }

    /// Takes the recorder out. The figures go on.
    pub fn finish_recording(&self) -> Option<Recorder<L>> {
        self.recorder.take()
    }

    /// Lowers the peak to the live bytes.
    pub fn reset_peak(&self) {
        self.peak.set(self.live.get());
    }

    /// Names the next block in the timeline.
    pub fn label(&self, text: &str) {
        self.record(Record::Label(text));
    }

    /// Runs `work` as a named region of the timeline, such as an operation or a layer.
    pub fn region<R>(&self, name: &str, work: impl FnOnce() -> R) -> R {
        self.record(Record::Enter(name));
        let _leave = Finally(|| self.record(Record::Leave));
        work()
    }

    /// Marks the end of a cycle in the timeline.
    pub fn end_cycle(&self) {
        self.see(Event::CycleEnded);
    }

    #[inline(always)]
    pub(crate) fn record(&self, record: Record) {
        if let Some(recorder) = &mut *self.recorder.borrow_mut() {
            recorder.add(record);
        }
    }
}

impl<L> Sealed for Meter<L> {}

impl<L: Storage> Observer for Meter<L> {
    #[inline(always)]
    fn see(&self, event: Event) {
        match event {
            Event::Allocated { size, .. } => {
                self.total.set(self.total.get().saturating_add(size));
                self.live.set(self.live.get().saturating_add(size));
                self.peak.set(self.peak.get().max(self.live.get()));
            }
            Event::Freed { size, .. } | Event::Rewound { size, .. } => {
                self.live.set(self.live.get().saturating_sub(size));
            }
            _ => {}
        }
        self.record(Record::Event(event));
    }

    fn stats(&self, in_use_bytes: u64) -> Stats {
        Stats {
            name: self.name,
            total_bytes: self.total.get(),
            peak_bytes: self.peak.get(),
            live_bytes: self.live.get(),
            in_use_bytes,
        }
    }
}

impl<L: Storage> fmt::Debug for Meter<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Meter").field("name", &self.name).finish_non_exhaustive()
    }
}

/// Counts for any number of threads and interrupts, with no lock and no timeline.
///
/// Each figure is a word of its own, so a reading can be behind by the requests that are under way.
/// On a 32-bit target it cannot count 4 GiB alive at once, which only a pool of offsets can have.
#[derive(Debug)]
pub struct SharedMeter {
    name: Name,
    total: AtomicUsize,
    /// How often `total` wrapped, which a 32-bit word does.
    wraps: AtomicUsize,
    peak: AtomicUsize,
    live: AtomicUsize,
}

impl SharedMeter {
    /// A meter at zero.
    pub const fn new(name: &str) -> Self {
        let [total, wraps, peak, live] = [const { AtomicUsize::new(0) }; 4];
        Self { name: Name::new(name), total, wraps, peak, live }
    }

    /// Lowers the peak to the live bytes.
    pub fn reset_peak(&self) {
        // In this order, a request that comes in between is not lost.
        self.peak.store(0, Relaxed);
        self.peak.fetch_max(self.live.load(Relaxed), Relaxed);
    }
}

impl Sealed for SharedMeter {}

impl Observer for SharedMeter {
    #[inline]
    fn see(&self, event: Event) {
        match event {
            Event::Allocated { size, .. } => {
                let size = size as usize;
                if self.total.fetch_add(size, Relaxed).checked_add(size).is_none() {
                    self.wraps.fetch_add(1, Relaxed);
                }
                self.peak.fetch_max(self.live.fetch_add(size, Relaxed).wrapping_add(size), Relaxed);
            }
            Event::Freed { size, .. } | Event::Rewound { size, .. } => {
                let less = |live: usize| Some(live.saturating_sub(size as usize));
                let _always_ok = self.live.fetch_update(Relaxed, Relaxed, less);
            }
            _ => {}
        }
    }

    fn stats(&self, in_use_bytes: u64) -> Stats {
        let live_bytes = self.live.load(Relaxed) as u64;
        let peak_bytes = (self.peak.load(Relaxed) as u64).max(live_bytes);
        let wraps = (self.wraps.load(Relaxed) as u128) << usize::BITS;
        let total = u64::try_from(wraps + self.total.load(Relaxed) as u128).unwrap_or(u64::MAX);
        let total_bytes = total.max(peak_bytes);
        Stats { name: self.name, total_bytes, peak_bytes, live_bytes, in_use_bytes }
    }
}
