//! Any text is a duration or a moment that prints as it reads, or an error.

#![no_main]

use libfuzzer_sys::fuzz_target;
use transom::{Duration, Moment};

fuzz_target!(|text: &str| {
    if let Ok(duration) = text.parse::<Duration>() {
        let printed = duration.to_string();
        assert_eq!(printed.parse().ok(), Some(duration), "{text:?} prints as {printed:?}");
    }
    if let Ok(moment) = text.parse::<Moment>() {
        let printed = moment.to_string();
        // An offset can carry an instant out of the years 0 to 9999, which alone can be written.
        if !printed.starts_with("-001-") && !printed.starts_with("10000-") {
            assert_eq!(printed.parse().ok(), Some(moment), "{text:?} prints as {printed:?}");
        }
    }
});
