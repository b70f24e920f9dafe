//! A recorder's timeline as a trace.

use tenure_core::Event;
use tenure_core::stats::{Record, Records};

use crate::names::Label;
use crate::timeline::Timeline;
use crate::{Format, Trace, TraceError};

impl Trace {
    /// The trace of what a [`Recorder`](tenure_core::stats::Recorder) kept.
    ///
    /// # Errors
    /// It has more than [`MAX_ROWS`](super::MAX_ROWS) entries, or more than 2^64 live bytes.
    pub fn from_records(records: Records) -> Result<Self, TraceError> {
        let mut timeline = Timeline::new(Format::Recording);
        let mut open: Vec<(usize, Label)> = Vec::new();
        let (mut next_label, mut live_before) = (None, 0);
        let refuse = |cause| TraceError::at_byte(0, cause);
        for record in records {
            timeline.check_length().map_err(refuse)?;
            let region = open.last().map_or(0, |&(_, path)| path);
            match record {
                Record::Began { name, live_bytes, .. } => {
                    timeline.name(name);
                    live_before = live_bytes;
                }
                Record::Event(event) => {
                    let is_request =
                        matches!(event, Event::Allocated { .. } | Event::Refused { .. });
                    let text = next_label.take_if(|_| is_request);
                    let label = text.map_or(region, |text| inside(&mut timeline, region, text));
                    add(&mut timeline, event, label);
                }
                Record::Label(text) => next_label = Some(text),
                Record::Enter(name) => {
                    let path = inside(&mut timeline, region, name);
                    open.push((timeline.enter(path), path));
                }
                Record::Leave => open.pop().into_iter().for_each(|(it, _)| timeline.leave(it)),
                Record::Time(micros) => timeline.time(micros),
                Record::Dropped(count @ 1..) => timeline
                    .note(format!("Records lost at the end, with the recorder full: {count}.")),
                _ => {}
            }
        }
        open.into_iter().for_each(|(region, _)| timeline.leave(region));
        timeline.began_with(live_before);
        timeline.finish().map_err(refuse)
    }
}

fn inside(timeline: &mut Timeline, region: Label, name: &str) -> Label {
    match timeline.names.names.text(region) {
        "" => timeline.names.label(name),
        path => timeline.names.label(&format!("{path}/{name}")),
    }
}

fn add(timeline: &mut Timeline, event: Event, label: Label) {
    match event {
        // An empty block may share its address with the next.
        Event::Allocated { size: 0, .. } | Event::Freed { size: 0, .. } => {}
        Event::Allocated { address, size, .. } => timeline.allocate(address, size, label.into()),
        Event::Freed { address, size, .. } => timeline.free(address, size),
        Event::Rewound { address, size, .. } => timeline.rewind(address, size),
        Event::Refused { size, .. } => timeline.refused(size, label, None),
        Event::Held { bytes, .. } => timeline.held(bytes),
        Event::CycleEnded => timeline.end_step(),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use tenure_core::stats::{Meter, Recorder};

    use crate::{Cause, Trace, TraceError};

    fn with_regions(count: usize) -> Result<Trace, TraceError> {
        let meter = Meter::recording("test", Recorder::new(tenure_core::MIB));
        (0..count).for_each(|number| meter.region(&number.to_string(), || ()));
        Trace::from_records(meter.finish_recording().unwrap().records())
    }

    #[test]
    fn regions_and_their_names_are_bounded() {
        let trace = with_regions(1000).unwrap();
        let named = trace.details.regions.iter().filter(|region| region.name != 0);
        assert_eq!((trace.details.regions.len(), named.count()), (1000, 100));
        assert_eq!(trace.notes(), ["Labels beyond the limit on different ones, left out: 900."]);
        assert!(matches!(with_regions(1001).unwrap_err().cause, Cause::TooManyEvents));
    }

    #[test]
    fn a_long_log_is_refused_where_it_passes_the_limit() {
        let log =
            "Action,Pointer,Size\n".to_owned() + &"allocate,0x10,1\nfree,0x10,1\n".repeat(600);
        let error = Trace::read(log.as_bytes()).unwrap_err();
        assert!(matches!(error, TraceError { line: 1002, cause: Cause::TooManyEvents, .. }));
    }
}
