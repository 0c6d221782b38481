//! The functions and their options, for checking calls and for a host's help.

/// A window function.
#[derive(Debug)]
pub struct FunctionInfo {
    /// Its name.
    pub name: &'static str,
    /// Its required parameters, in order.
    pub parameters: &'static [&'static str],
    /// One sentence on what it does.
    pub description: &'static str,
    /// A call.
    pub example: &'static str,
}

impl FunctionInfo {
    /// The options that are not among its parameters. The first may also go by position.
    pub fn options(&self) -> impl Iterator<Item = &'static OptionInfo> {
        OPTIONS.iter().filter(|option| !self.parameters.contains(&option.name))
    }
}

/// An optional argument.
#[derive(Debug)]
pub struct OptionInfo {
    /// Its name.
    pub name: &'static str,
    /// One sentence on what it does.
    pub description: &'static str,
    /// A value, as SQL.
    pub example: &'static str,
}

/// The window function called `name`, in any case.
pub fn function(name: &str) -> Option<&'static FunctionInfo> {
    FUNCTIONS.iter().find(|function| function.name.eq_ignore_ascii_case(name))
}

/// Every window function.
pub const FUNCTIONS: &[FunctionInfo] = &[
    FunctionInfo {
        name: "tumble",
        parameters: &["input", "time", "size"],
        description: "Windows of one size, back to back.",
        example: "tumble('trades', 'ts', '1 minute', by => 'sym', metrics => 'sum(volume) AS volume')",
    },
    FunctionInfo {
        name: "hop",
        parameters: &["input", "time", "slide", "size"],
        description: "Windows of one size, one starting every slide.",
        example: "hop('trades', 'ts', '1 minute', '1 hour', metrics => 'avg(price) AS price')",
    },
    FunctionInfo {
        name: "cumulate",
        parameters: &["input", "time", "step", "size"],
        description: "Windows that start with each period of size and end at each step.",
        example: "cumulate('trades', 'ts', '1 hour', '1 day', metrics => 'sum(volume) AS volume')",
    },
    FunctionInfo {
        name: "session",
        parameters: &["input", "time", "gap"],
        description: "Runs of a key's rows with no silence of gap between them.",
        example: "session('clicks', 'ts', '30 minutes', by => 'visitor', metrics => 'count(*) AS n')",
    },
    FunctionInfo {
        name: "time_bucket_cut",
        parameters: &["input", "time", "cuts"],
        description: "Windows between cut points, or given as [start, end] pairs.",
        example: "time_bucket_cut('trades', 'ts', ['09:30', '12:00', '16:00'], metrics => 'count(*) AS n')",
    },
    FunctionInfo {
        name: "count_window",
        parameters: &["input", "time", "size"],
        description: "Windows of a number of rows of a key.",
        example: "count_window('trades', 'ts', 100, by => 'sym', metrics => 'avg(price) AS price')",
    },
];

/// Every option.
pub const OPTIONS: &[OptionInfo] = &[
    option("shift", "Moves the grid.", "'30 minutes'"),
    option("by", "Key columns or named expressions.", "'sym, lower(venue) AS venue'"),
    option(
        "metrics",
        "Aggregates, and expressions over them, the keys and the bounds.",
        "'sum(volume) AS volume'",
    ),
    option("filter", "A condition that rows must meet first.", "'price > 0'"),
    option("closed", "The edge that belongs to a window: 'left' or 'right'.", "'right'"),
    option("origin", "A local time on the grid.", "'2025-01-06 09:30'"),
    option("align", "Makes the origin the earliest time, rounded down to this.", "'1 minute'"),
    option("timezone", "The clock that the grid follows.", "'America/New_York'"),
    option(
        "hours",
        "Daily ranges, with each of which the grid restarts.",
        "['09:30-11:30', '13:00-15:00']",
    ),
    option("sub_window", "The part of each tumble that counts.", "['0 seconds', '10 seconds']"),
    option("slide", "The rows from one count window's end to the next.", "10"),
    option("fill", "Emits empty windows, with one rule for all metrics or one for each.", "'prev'"),
    option("fill_from", "Fills every key from this time at least.", "'2025-01-06 09:30'"),
    option("fill_to", "Fills every key up to this time at least.", "'2025-01-06 16:00'"),
    option("fill_limit", "The longest gap to fill.", "'1 hour'"),
    option(
        "watermark",
        "How far every key's clock trails the latest time of any row.",
        "'5 seconds'",
    ),
    option("key_watermark", "How far a key's clock trails its own latest time.", "'0 seconds'"),
    option("lateness", "How long a closed window still takes rows.", "'1 minute'"),
    option("resolution", "The span in which a key has at most one row.", "'1 minute'"),
    option("emit", "What comes out: 'final', 'updates' or 'late'.", "'updates'"),
    option("update_every", "How often an open window gives early results.", "'10 seconds'"),
    option("flush", "Whether the end of the input emits the windows still open.", "false"),
    option("on_late", "What a bounded query does about late rows: 'error' or 'drop'.", "'drop'"),
    option("max_ahead", "How far past the latest time a row may be.", "'1 hour'"),
    option("key_ttl", "How long a key without rows is remembered.", "'1 day'"),
    option("idle_timeout", "How long a silent live partition holds the clocks back.", "'1 minute'"),
];

const fn option(
    name: &'static str,
    description: &'static str,
    example: &'static str,
) -> OptionInfo {
    OptionInfo { name, description, example }
}
