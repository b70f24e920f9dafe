//! Results, as a table and as JSON.

use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Nanoseconds,
    /// Bytes, over the trace's peak of live bytes.
    OverLive,
    PerStep,
}

pub struct Row {
    pub variant: String,
    pub peer: String,
    pub unit: Unit,
    pub ours: f64,
    /// `None` for a figure that has no peer.
    pub theirs: Option<f64>,
    /// The least ratio of the peer's figure to ours that we aim for. `None` is for information.
    pub target: Option<f64>,
}

impl Row {
    pub fn new(unit: Unit, variant: &str, peer: &str, ours: f64, theirs: f64) -> Self {
        Self { peer: peer.to_owned(), theirs: Some(theirs), ..Self::alone(unit, variant, ours) }
    }

    pub fn alone(unit: Unit, variant: &str, ours: f64) -> Self {
        Self {
            variant: variant.to_owned(),
            peer: "-".to_owned(),
            unit,
            ours,
            theirs: None,
            target: None,
        }
    }

    pub fn time(variant: &str, peer: &str, ours: f64, theirs: f64) -> Self {
        Self::new(Unit::Nanoseconds, variant, peer, ours, theirs)
    }

    pub fn target(self, ratio: f64) -> Self {
        Self { target: Some(ratio), ..self }
    }

    fn ratio(&self) -> Option<f64> {
        self.theirs.map(|theirs| theirs / self.ours)
    }

    fn show(&self, figure: f64) -> String {
        match self.unit {
            Unit::Nanoseconds if figure >= 1e5 => format!("{:.3} ms", figure / 1e6),
            Unit::Nanoseconds => format!("{figure:.2} ns"),
            Unit::OverLive => format!("{figure:.4} x live"),
            Unit::PerStep => format!("{figure:.1} a step"),
        }
    }
}

pub fn json(rows: &[(&str, Row)]) -> String {
    let objects = rows.iter().map(|(case, row)| {
        let time = |figure: Option<f64>| figure.filter(|_| row.unit == Unit::Nanoseconds);
        let mut object = json!({
            "case": case,
            "variant": row.variant,
            "peer": row.peer,
            "ours_ns": time(Some(row.ours)),
            "peer_ns": time(row.theirs),
            "speedup": time(row.ratio()),
            "target": row.target.is_some(),
            "target_ratio": row.target,
        });
        let suffix = match row.unit {
            Unit::Nanoseconds => return object,
            Unit::OverLive => "over_live",
            Unit::PerStep => "per_step",
        };
        object[format!("ours_{suffix}")] = json!(row.ours);
        object[format!("peer_{suffix}")] = json!(row.theirs);
        object
    });
    format!("{:#}", objects.collect::<Value>())
}

pub fn table(rows: &[(&str, Row)]) -> String {
    let header =
        ["case", "variant", "peer", "ours", "theirs", "ratio", "target"].map(str::to_owned);
    let cells = rows.iter().map(|(case, row)| {
        let verdict = row.target.zip(row.ratio()).map(|(target, ratio)| {
            format!("{target:.2}x {}", if ratio >= target { "met" } else { "missed" })
        });
        [
            (*case).to_owned(),
            row.variant.clone(),
            row.peer.clone(),
            row.show(row.ours),
            row.theirs.map(|theirs| row.show(theirs)).unwrap_or_default(),
            row.ratio().map(|ratio| format!("{ratio:.2}x")).unwrap_or_default(),
            verdict.unwrap_or_default(),
        ]
    });
    let lines: Vec<[String; 7]> = std::iter::once(header).chain(cells).collect();
    let width = |column: usize| lines.iter().map(|line| line[column].len()).max().unwrap_or(0);
    let widths: [usize; 7] = std::array::from_fn(width);
    let render = |line: &[String; 7]| {
        let padded: String =
            line.iter().zip(widths).map(|(cell, width)| format!("{cell:<width$}  ")).collect();
        padded.trim_end().to_owned()
    };
    lines.iter().map(render).collect::<Vec<_>>().join("\n")
}
