//! From an entry's frames to its label and stack.

use std::collections::HashMap;

use tenure_text::labels::{MOST_FRAMES, Rank};

use super::dict::{Dict, Result};
use super::pickle::Value;
use crate::names::{Interner, Label, Origin};

/// Entries share their lists of frames, and lists their frames. Both are known by their index.
#[derive(Default)]
pub(super) struct Origins {
    lists: HashMap<u32, Origin>,
    /// A frame of C++ has no rank.
    frames: HashMap<u32, (Label, Option<Rank>)>,
}

impl Origins {
    /// The stack is the frames of Python, if there are any, and the label the best of them.
    pub(super) fn of(&mut self, owner: Dict, names: &mut Interner) -> Result<Origin> {
        let Some(Value::List(list)) = owner.get("frames") else { return Ok(Origin::default()) };
        if let Some(&origin) = self.lists.get(&list) {
            return Ok(origin);
        }
        let mut frames = Vec::new();
        for frame in owner.dicts("frames", owner.pickle.items(list))? {
            frames.push(*self.frames.entry(frame.index).or_insert_with(|| describe(frame, names)));
        }
        if frames.iter().any(|(_, rank)| rank.is_some()) {
            frames.retain(|(_, rank)| rank.is_some());
        }
        frames.truncate(MOST_FRAMES);
        frames.reverse();
        let label = frames.iter().max_by_key(|(_, rank)| *rank).map_or(0, |&(label, _)| label);
        let stack = frames.iter().fold(0, |caller, &(name, _)| names.call(caller, name));
        self.lists.insert(list, Origin { label, stack });
        Ok(Origin { label, stack })
    }
}

fn describe(frame: Dict, names: &mut Interner) -> (Label, Option<Rank>) {
    let (name, path) = (frame.text("name"), frame.text("filename"));
    let label = match (path.rsplit(['/', '\\']).next(), frame.get("line")) {
        (Some(file), Some(Value::Integer(line))) if !file.is_empty() => {
            names.label(&format!("{name} ({file}:{line})"))
        }
        _ => names.label(&name),
    };
    let is_python = path.ends_with(".py")
        || path.starts_with('<') && !matches!(frame.get("line"), Some(Value::Integer(0)));
    (label, if is_python { Some(Rank::of_python(&path)) } else { None })
}
