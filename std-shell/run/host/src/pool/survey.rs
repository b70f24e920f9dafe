//! Asks the kernel how much of what had no memory has since been touched.

use core::ops::Range;

use tenure_core::KIB;

use super::HostPool;
use super::memory::page_at;
use super::probe::page_in;
use crate::os::inspect::PageMap;
use crate::os::memory::len;
use crate::os::{self, small_page};

/// A larger range is judged by this many windows.
const WINDOWS: u64 = 16;
const WINDOW: u64 = 512 * KIB;
/// Less than this is not worth a look when its block is freed.
pub(super) const TRIFLE: u64 = 256 * KIB;

/// It stops once it has found more than `enough`.
fn untouched(map: &PageMap, pages: &Range<u64>, enough: u64) -> Option<u64> {
    let step = (len(pages) / WINDOWS / small_page() * small_page()).max(WINDOW);
    let (mut seen, mut own) = (0, 0);
    for start in pages.clone().step_by(step as usize) {
        let room = step.min(pages.end - start);
        let start = page_in(start, room.saturating_sub(WINDOW) + small_page());
        let window = start..start + room.min(WINDOW);
        own += u128::from(map.own_bytes(&window)?) * u128::from(room) / u128::from(len(&window));
        seen += room;
        if seen - own as u64 > enough {
            break;
        }
    }
    Some(seen - own as u64)
}

pub(super) fn is_filled(untouched: u64, pages: &Range<u64>) -> bool {
    untouched <= len(pages) / 8
}

impl HostPool<'_> {
    /// A descriptor of ours could take the number that the program is counting on, unless the
    /// program is waiting for us.
    fn page_map(&self) -> Option<PageMap> {
        if self.watch.is_ticking() || self.is_confined { None } else { PageMap::open() }
    }

    /// About how much of these pages has no memory, if the kernel tells.
    pub(super) fn untouched_in(&self, pages: &Range<u64>) -> Option<u64> {
        untouched(&self.page_map()?, pages, u64::MAX)
    }

    /// The same, for a caller to whom more than half is all one.
    pub(super) fn untouched_up_to_half(&self, pages: &Range<u64>) -> Option<u64> {
        untouched(&self.page_map()?, pages, len(pages) / 2)
    }

    /// Looks at every block that may have untouched pages.
    pub(super) fn survey_if_due(&mut self) {
        let start = os::now();
        if self.holdings().untouched < TRIFLE || !self.upkeep.surveys.is_due(start) {
            return;
        }
        let Some(map) = self.page_map() else { return };
        self.table.survey(|pages, traits| {
            let untouched = untouched(&map, pages, u64::MAX)?;
            if traits.shows_writes && is_filled(untouched, pages) {
                self.habits.note_filled(traits.class, traits.untouched.saturating_sub(untouched));
            }
            Some(untouched)
        });
        self.each_shard(|pool, shard| {
            for (&page, chunk) in shard.chunks.iter_mut().filter(|(_, it)| it.untouched > 0) {
                let before = chunk.untouched;
                if let Some(resident) = map.own_bytes(&page_at(page)) {
                    chunk.note_resident(resident, &mut shard.tally);
                }
                if is_filled(chunk.untouched, &page_at(page)) {
                    pool.habits.count_written(before.saturating_sub(chunk.untouched));
                }
            }
        });
        self.upkeep.surveys.note_run(start, os::now());
    }
}
