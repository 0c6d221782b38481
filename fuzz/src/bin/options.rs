//! A call with any arguments runs or is an error, and prints as it reads.

#![no_main]

use libfuzzer_sys::arbitrary::{self, Arbitrary};
use libfuzzer_sys::fuzz_target;
use transom::sql::{Arguments, Dialect, FUNCTIONS, OPTIONS};
use transom_fuzz::{TIMES, pick, run};

const UNITS: [&str; 8] = ["", "ns", "s", "m", "h", "d", "w", "mo"];

#[derive(Arbitrary, Debug)]
enum Argument<'a> {
    Example,
    Short(i8, u8),
    Long(i64, u8),
    Quoted(&'a str),
    Raw(&'a str),
}

impl Argument<'_> {
    fn sql(&self, example: &str) -> String {
        match *self {
            Self::Example => example.to_owned(),
            Self::Short(count, unit) => Self::Long(count.into(), unit).sql(example),
            Self::Long(count, unit) => format!("'{count}{}'", pick(&UNITS, unit)),
            Self::Quoted(text) => transom::sql::quote_text(text),
            Self::Raw(text) => text.to_owned(),
        }
    }
}

#[derive(Arbitrary, Debug)]
struct Input<'a> {
    function: u8,
    time: u8,
    table: Argument<'a>,
    lengths: [Argument<'a>; 2],
    options: Vec<(u8, Argument<'a>)>,
}

fuzz_target!(|input: Input| {
    let function = pick(FUNCTIONS, input.function);
    let mut arguments = vec![input.table.sql("'t'"), format!("'{}'", pick(&TIMES, input.time))];
    let lengths = input.lengths.iter().take(function.parameters.len() - arguments.len());
    arguments.extend(lengths.map(|length| length.sql("['09:30', '12:00', '24:00']")));
    for (option, value) in &input.options {
        let option = pick(OPTIONS, *option);
        arguments.push(format!("{} => {}", option.name, value.sql(option.example)));
    }
    let text = format!("{}({})", function.name, arguments.join(", "));
    if run(&text, Dialect::DuckDb).is_ok() {
        // Streams store a call in its printed form.
        let printed = Arguments::parse(&text).expect("it ran").to_string();
        let again = Arguments::parse(&printed).map(|arguments| arguments.to_string());
        assert_eq!(again.ok(), Some(printed), "{text}");
    }
});
