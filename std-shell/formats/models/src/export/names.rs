//! Identifiers and names in generated code.

use std::collections::HashSet;
use std::io::{self, Write};

use crate::Network;

/// The last words of `name`, in capitals. The end of a tensor's path says most about it.
pub(super) fn identifier(name: &str) -> String {
    const LONGEST: usize = 48;
    let words = name.split(|letter: char| !letter.is_ascii_alphanumeric());
    let whole = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
    let tail = &whole[whole.len().saturating_sub(LONGEST)..];
    let cut = tail.split_once('_').filter(|_| tail.len() < whole.len());
    cut.map_or(tail, |(_, whole_words)| whole_words).to_ascii_uppercase()
}

/// What the names in a C file start with, in capitals.
pub(crate) fn c_prefix(prefix: &str) -> String {
    match identifier(prefix) {
        name if name.starts_with(char::is_alphabetic) => name,
        name => identifier(&format!("plan_{name}")),
    }
}

/// Hands out identifiers, of which no two are the same.
#[derive(Default)]
pub(super) struct Unique(HashSet<String>);

impl Unique {
    pub(super) fn name(&mut self, mut identifier: String, index: usize) -> String {
        while identifier.is_empty() || !self.0.insert(identifier.clone()) {
            identifier += &format!("{}{index}", if identifier.is_empty() { "" } else { "_" });
        }
        identifier
    }
}

/// The identifiers of a network's parts.
pub(super) struct Names {
    /// Those of the kinds of operator that it has, and each operator's place among them.
    pub(super) kinds: Vec<String>,
    pub(super) kind_of: Vec<usize>,
    /// Those of its element types.
    pub(super) types: Vec<String>,
    /// Short ones, such as `INPUT_0` and `CONV_2D_3`, each with its tensor.
    pub(super) tensors: Vec<(String, usize)>,
}

impl Names {
    pub(super) fn of(network: &Network) -> Self {
        let mut known: Vec<_> = network.operators.iter().map(|operator| &operator.kind).collect();
        known.sort_unstable();
        known.dedup();
        let kind_of: Vec<_> = network
            .operators
            .iter()
            .map(|it| known.partition_point(|&kind| *kind < it.kind))
            .collect();
        let mut unique = Unique::default();
        let kinds = known.iter().enumerate().map(|(index, kind)| match identifier(kind) {
            name if name.starts_with(char::is_alphabetic) => unique.name(name, index),
            name => unique.name(format!("CUSTOM{name}"), index),
        });
        let kinds: Vec<_> = kinds.collect();
        let mut types: Vec<_> =
            network.tensors.iter().map(|tensor| identifier(tensor.dtype)).collect();
        types.sort_unstable();
        types.dedup();

        let mut tensors = Vec::new();
        for (role, ends) in [("INPUT", &network.inputs), ("OUTPUT", &network.outputs)] {
            tensors.extend(ends.iter().enumerate().map(|(at, &end)| (format!("{role}_{at}"), end)));
        }
        for (index, operator) in network.operators.iter().enumerate() {
            let name = format!("{}_{index}", kinds[kind_of[index]]);
            tensors.extend(operator.outputs.iter().enumerate().map(|(at, &output)| match at {
                0 => (name.clone(), output),
                _ => (format!("{name}_{at}"), output),
            }));
        }
        let mut unique = Unique::default();
        let tensors = tensors.into_iter().map(|(name, index)| (unique.name(name, index), index));
        Self { kinds, kind_of, types, tensors: tensors.collect() }
    }
}

/// Without optimisation a compiler keeps an unused array, but not an unused inline function.
pub(super) fn write_names<'a>(
    mut out: impl Write,
    function: &str,
    what: &str,
    names: impl Iterator<Item = &'a str>,
) -> io::Result<()> {
    writeln!(out, "\n/* The name of a {what}. NULL if there is no such {what}. */")?;
    writeln!(
        out,
        "static inline const char *{function}(size_t {what}) {{\n    switch ({what}) {{"
    )?;
    for (index, name) in names.enumerate() {
        writeln!(out, "    case {index}: return \"{}\";", escaped(name))?;
    }
    writeln!(out, "    default: return NULL;\n    }}\n}}")
}

/// An octal escape ends after three digits, as a hexadecimal one does not. `?` begins trigraphs.
pub(super) fn escaped(text: &str) -> String {
    let escape = |byte| match byte {
        b'"' | b'\\' | b'?' => format!("\\{}", char::from(byte)),
        b' '..=b'~' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    text.bytes().map(escape).collect()
}
