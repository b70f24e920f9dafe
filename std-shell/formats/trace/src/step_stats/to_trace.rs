//! The trace in a file of statistics.

use std::collections::{BTreeMap, HashMap};

use super::StatsFile;
use crate::timeline::Timeline;
use crate::{Format, Trace, TraceError};

impl StatsFile {
    /// The records of the allocator that has the most, labelled with their nodes. They name no
    /// blocks, so a free ends the newest block of its size, from the same node if there is one.
    ///
    /// # Errors
    /// It has more records than a trace may, or their bytes add up to more than 2^64.
    pub fn to_trace(&self) -> Result<Trace, TraceError> {
        let mut all = self.allocators();
        let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
        for (_, used) in &all {
            *counts.entry(&used.allocator_name).or_default() += used.allocation_records.len();
        }
        let (&name, _) = counts.iter().rev().max_by_key(|(_, count)| **count).unwrap_or((&"", &0));
        all.retain(|(_, used)| used.allocator_name == name);

        let mut timeline = Timeline::new(Format::TensorFlow);
        timeline.name(name);
        if counts.len() > 1 {
            timeline
                .note(format!("Of {} allocators, this one has the most records.", counts.len()));
        }
        let mut records = Vec::new();
        for (message, (node, used)) in all.iter().enumerate() {
            let label = timeline.names.label(node);
            // The order within a message stands, whatever its clock did.
            let mut latest = i64::MIN;
            for record in used.allocation_records.iter().filter(|it| it.alloc_bytes != 0) {
                latest = latest.max(record.alloc_micros);
                records.push((latest, message, label, record.alloc_bytes));
            }
        }
        if let (true, Some(peak)) = (records.is_empty(), all.iter().map(|it| it.1.peak_bytes).max())
        {
            timeline.note(format!("The file has no records to show. Its peak is {peak} bytes."));
        }
        records.sort_by_key(|&(micros, ..)| micros);

        // A block's made-up address is the place of its record.
        let mut of_message: HashMap<(usize, u64), Vec<usize>> = HashMap::new();
        let mut of_any: HashMap<u64, Vec<usize>> = HashMap::new();
        let (mut is_freed, mut live) = (vec![false; records.len()], 0i128);
        for (place, &(micros, message, label, change)) in records.iter().enumerate() {
            let bytes = change.unsigned_abs();
            let stacks =
                [of_message.entry((message, bytes)).or_default(), of_any.entry(bytes).or_default()];
            timeline.time(micros.max(0) as u64);
            live += i128::from(change);
            if change > 0 {
                stacks.into_iter().for_each(|stack| stack.push(place));
                timeline.allocate(place as u64, bytes, label.into());
            } else {
                let newest = |stack: &mut Vec<usize>| {
                    std::iter::from_fn(|| stack.pop()).find(|&block| !is_freed[block])
                };
                let block = stacks.into_iter().find_map(newest).unwrap_or(place);
                is_freed[block] = true;
                timeline.free(block as u64, bytes);
            }
        }
        // Only frees follow the last request, so no more can be alive than its node found in use.
        let last = records.iter().rfind(|&&(.., change)| change > 0);
        let in_use = last.map_or(0, |&(_, message, ..)| all[message].1.allocator_bytes_in_use);
        if all.iter().any(|(_, used)| used.allocator_bytes_in_use > 0) && live > in_use.into() {
            timeline
                .note("The records leave out some frees, so the live bytes are too high.".into());
        }
        timeline.forget_addresses();
        timeline.finish().map_err(|cause| TraceError::at_byte(0, cause))
    }
}
