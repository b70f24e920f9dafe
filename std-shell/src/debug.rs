//! The `TENURE_DEBUG` variable, which sets the debug mode of every workspace in RAM.

use std::io::Write;
use std::sync::LazyLock;

use tenure_core::Event;
use tenure_core::backing::Preferences;
use tenure_core::handle::Name;
use tenure_core::policy::DebugMode;

pub(crate) static FROM_ENVIRONMENT: LazyLock<Preferences> = LazyLock::new(|| {
    let mut preferences = Preferences::default();
    let setting = std::env::var("TENURE_DEBUG").unwrap_or_default().to_lowercase();
    for word in setting.split(',').map(str::trim) {
        match word {
            "" => {}
            "spill" => preferences.debug = DebugMode::Spill,
            "bypass" => preferences.debug = DebugMode::Bypass,
            "log" => preferences.log = Some(log),
            _ => say(format_args!(
                "TENURE_DEBUG takes spill, bypass and log, so {word:?} is ignored"
            )),
        }
    }
    preferences
});

fn log(workspace: Name, event: Event) {
    say(format_args!("{workspace}: {event:?}"));
}

fn say(line: std::fmt::Arguments) {
    // A closed standard error must not stop the program.
    let _ = writeln!(std::io::stderr(), "tenure: {line}");
}
