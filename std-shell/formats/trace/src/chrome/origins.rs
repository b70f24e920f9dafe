//! Finds the operators that were running at each request.

use std::cmp::Reverse;

use tenure_text::labels::MOST_FRAMES;

use super::events::{Memory, Span};
use crate::names::{Interner, Names, Origin};

/// A span that has begun on the thread.
struct Open<'a> {
    end: i64,
    name: &'a str,
    /// Worked out when a request first needs it, with whether its label is an operator.
    origin: Option<(Origin, bool)>,
}

/// One for each of `memory`, which is in the order of time. The label is the outermost operator,
/// as in `aten::linear`, since the innermost is nearly always `aten::empty`.
pub(super) fn of(
    memory: &[Memory],
    mut spans: Vec<Span>,
    texts: &Names,
    names: &mut Interner,
) -> Vec<Origin> {
    spans.sort_by_key(|span| (span.thread, *span.nanos.start(), Reverse(*span.nanos.end())));
    let mut requests: Vec<usize> =
        (0..memory.len()).filter(|&index| memory[index].bytes > 0).collect();
    requests.sort_by_key(|&index| memory[index].thread);

    let mut origins = vec![Origin::default(); memory.len()];
    let mut spans = spans.iter().peekable();
    for on_thread in requests.chunk_by(|&a, &b| memory[a].thread == memory[b].thread) {
        let mut open: Vec<Open> = Vec::new();
        for &index in on_thread {
            let Memory { thread, nanos, .. } = memory[index];
            while open.pop_if(|span| span.end < nanos).is_some() {}
            while let Some(span) =
                spans.next_if(|it| (it.thread, *it.nanos.start()) <= (thread, nanos))
            {
                let (start, end) = (*span.nanos.start(), *span.nanos.end());
                if span.thread == thread && end >= nanos && open.len() < MOST_FRAMES {
                    // Where the clock is coarse, one operator ends as the next begins.
                    while open.pop_if(|before| before.end <= start && before.end < end).is_some() {}
                    open.push(Open { end, name: texts.text(span.name), origin: None });
                }
            }
            origins[index] = innermost(&mut open, names);
        }
    }
    origins
}

fn innermost(open: &mut [Open], names: &mut Interner) -> Origin {
    let (mut origin, mut is_operator) = (Origin::default(), false);
    for span in open {
        (origin, is_operator) = *span.origin.get_or_insert_with(|| {
            let name = names.label(span.name);
            let label = if is_operator { origin.label } else { name };
            let stack = names.call(origin.stack, name);
            (Origin { label, stack }, is_operator || span.name.starts_with("aten::"))
        });
    }
    origin
}
