//! The speed and memory of the `transom` command, from a socket and from Kafka to bars in Parquet.
//!
//! The sender and the broker, which is librdkafka's mock, run in this process and take a core.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use datafusion::arrow::{csv, json};
use rdkafka::ClientConfig;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use tempfile::TempDir;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const RECORDS: usize = 4_000_000;
const KEYS: usize = 1000;
/// The mock keeps only 5 MB of each partition, compressed.
const PARTITIONS: usize = 16;
const RUNS: usize = 7;
/// Memory is followed over this many times `RECORDS`.
const ROUNDS: usize = 12;

const COLUMNS: &str = "ts TIMESTAMP, sym VARCHAR, price DOUBLE, volume BIGINT";
/// Decodes every record, and keeps none.
const DECODE: &str = "SELECT * FROM ticks WHERE volume < 0";
const BARS: &str = "
    CREATE EXTERNAL TABLE bars (start TIMESTAMP, stop TIMESTAMP, sym VARCHAR, open DOUBLE, high DOUBLE,
        low DOUBLE, close DOUBLE, volume BIGINT, vwap DOUBLE) STORED AS PARQUET LOCATION 'bars/';
    CREATE JOB bars OPTIONS (checkpoint 'state', commit_interval '1 second') AS INSERT INTO bars
    SELECT * FROM tumble(ticks, ts, '1 minute', by => 'sym', watermark => '1 second', metrics =>
        'first(price) AS open, max(price) AS high, min(price) AS low, last(price) AS close,
         sum(volume) AS total, vwap(price, volume) AS vwap');";

/// An argument chooses one part: CSV, JSON or memory.
fn main() -> Result<()> {
    let only = std::env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    let formats: Vec<_> = ["CSV", "JSON"].into_iter().filter(|it| it.contains(&only)).collect();
    if !formats.is_empty() {
        println!(
            "| M records/s | Arrow's reader | source, decoding | to bars | share | least share |"
        );
        println!("|---|---|---|---|---|---|");
        formats.into_iter().try_for_each(speeds)?;
    }
    if "memory".contains(&only) {
        println!("\n| CSV | peak resident MB after each {RECORDS} records |\n|---|---|");
        memory()?;
    }
    Ok(())
}

fn speeds(format: &str) -> Result<()> {
    let lines = Arc::new(lines(format, 0)?);
    let arrow = median((0..RUNS).map(|_| arrow_speed(format, &lines)).collect::<Result<_>>()?);
    let (cluster, topic) = topic()?;
    produce(&cluster.bootstrap_servers(), &lines)?;
    let topic = format!("{topic} OPTIONS ('end' latest)");
    for (source, location) in [("socket", serve(Arc::clone(&lines))?), ("Kafka", topic)] {
        let table = ticks(format, &location);
        let job = format!("{table} {BARS} WAIT JOB bars; SELECT rows_in FROM jobs()");
        // In turns, so that a slow spell of the machine or the broker falls on both.
        let turn =
            |_| Ok((speed(&format!("{table} {DECODE}"), "")?, speed(&job, &RECORDS.to_string())?));
        let (decoding, bars): (Vec<f64>, Vec<f64>) = (0..RUNS).map(turn).collect::<Result<_>>()?;
        let shares: Vec<_> =
            bars.iter().zip(&decoding).map(|(bars, decoding)| 100.0 * bars / decoding).collect();
        let least = shares.iter().copied().fold(f64::INFINITY, f64::min);
        let [decoding, bars, share] = [decoding, bars, shares].map(median);
        println!(
            "| {format}, {source} | {arrow:.2} | {decoding:.2} | {bars:.2} | {share:.0}% | {least:.0}% |"
        );
    }
    Ok(())
}

fn memory() -> Result<()> {
    let (listener, location) = listen()?;
    let mut connection = None;
    let send = |lines: &[u8]| match &mut connection {
        Some(connection) => Ok(TcpStream::write_all(connection, lines)?),
        none => Ok(none.insert(listener.accept()?.0).write_all(lines)?),
    };
    println!("| socket | {} |", peaks(&location, send)?);
    let (cluster, topic) = topic()?;
    println!(
        "| Kafka | {} |",
        peaks(&topic, |lines| produce(&cluster.bootstrap_servers(), lines))?
    );
    Ok(())
}

fn ticks(format: &str, location: &str) -> String {
    format!(
        "CREATE UNBOUNDED EXTERNAL TABLE ticks ({COLUMNS}) STORED AS {format} LOCATION {location};"
    )
}

/// A tick every millisecond, from the one numbered `first`.
fn lines(format: &str, first: usize) -> Result<Vec<u8>> {
    let (mut text, mut chance) = (Vec::new(), fastrand::Rng::with_seed(1));
    for tick in first..first + RECORDS {
        let (hour, minute, second) = (9 + tick / 3_600_000, tick / 60_000 % 60, tick / 1000 % 60);
        let ts = format!("2025-01-06 {hour:02}:{minute:02}:{second:02}.{:03}", tick % 1000);
        let (key, price, volume) =
            (chance.usize(..KEYS), f64::from(chance.u16(9000..9100)) / 100.0, chance.u8(1..10));
        match format {
            "CSV" => writeln!(text, "{ts},S{key},{price},{volume}00")?,
            _ => writeln!(
                text,
                r#"{{"ts":"{ts}","sym":"S{key}","price":{price},"volume":{volume}00}}"#
            )?,
        }
    }
    Ok(text)
}

/// Arrow's reader on one thread, from memory.
fn arrow_speed(format: &str, lines: &[u8]) -> Result<f64> {
    let types = [
        DataType::Timestamp(TimeUnit::Nanosecond, None),
        DataType::Utf8View,
        DataType::Float64,
        DataType::Int64,
    ];
    let fields = ["ts", "sym", "price", "volume"]
        .into_iter()
        .zip(types)
        .map(|(name, it)| Field::new(name, it, true));
    let (schema, start) = (Arc::new(Schema::new(fields.collect::<Vec<_>>())), Instant::now());
    let batches: Box<dyn Iterator<Item = _>> = match format {
        "CSV" => {
            Box::new(csv::ReaderBuilder::new(schema).with_batch_size(8192).build_buffered(lines)?)
        }
        _ => Box::new(json::ReaderBuilder::new(schema).with_batch_size(8192).build(lines)?),
    };
    let rows = batches.map(|batch| Ok(batch?.num_rows())).sum::<Result<usize>>()?;
    Ok(rows as f64 / start.elapsed().as_secs_f64() / 1e6)
}

/// A server, and its LOCATION.
fn listen() -> Result<(TcpListener, String)> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let location = format!("'tcp://{}'", listener.local_addr()?);
    Ok((listener, location))
}

/// A broker, and the LOCATION of its empty topic.
fn topic() -> Result<(MockCluster<'static, DefaultProducerContext>, String)> {
    let cluster = MockCluster::new(1)?;
    cluster.create_topic("ticks", PARTITIONS as i32, 1)?;
    let location = format!("'kafka://{}/ticks'", cluster.bootstrap_servers());
    Ok((cluster, location))
}

/// Sends `lines` to each reader that connects to the location returned.
fn serve(lines: Arc<Vec<u8>>) -> Result<String> {
    let (listener, location) = listen()?;
    std::thread::spawn(move || {
        listener.incoming().try_for_each(|reader| reader?.write_all(&lines))
    });
    Ok(location)
}

fn produce(brokers: &str, lines: &[u8]) -> Result<()> {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers).set("compression.type", "lz4").set("linger.ms", "500");
    let producer: BaseProducer = config.set("batch.num.messages", "4000").create()?;
    for (index, line) in lines.trim_ascii_end().split(|&byte| byte == b'\n').enumerate() {
        let mut record =
            BaseRecord::<(), _>::to("ticks").partition((index % PARTITIONS) as i32).payload(line);
        while let Err((_, returned)) = producer.send(record) {
            producer.poll(Duration::from_millis(1));
            record = returned;
        }
    }
    Ok(producer.flush(Duration::from_secs(60))?)
}

fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

/// The shell, to be run in `folder`.
fn shell(folder: &TempDir) -> Result<Command> {
    let shell = std::env::var_os("TRANSOM_SHELL").unwrap_or(env!("CARGO_BIN_EXE_transom").into());
    let mut command = Command::new(Path::new(&shell).canonicalize()?);
    command.args(["-q", "--format", "csv"]).current_dir(folder).stdout(Stdio::piped());
    Ok(command)
}

/// Millions of records a second, from the start of the process to its end. It must print `expected` last.
fn speed(sql: &str, expected: &str) -> Result<f64> {
    let (folder, start) = (tempfile::tempdir()?, Instant::now());
    let output = shell(&folder)?.args(["-c", sql]).spawn()?.wait_with_output()?;
    let speed = RECORDS as f64 / start.elapsed().as_secs_f64() / 1e6;
    let printed = String::from_utf8(output.stdout)?;
    if !output.status.success() || printed.lines().last().unwrap_or_default() != expected {
        return Err(
            format!("the shell printed {printed:?}, and ended with {}", output.status).into()
        );
    }
    Ok(speed)
}

/// The memory of one job, once it has read each round of records that `send` is given.
fn peaks(location: &str, mut send: impl FnMut(&[u8]) -> Result<()>) -> Result<String> {
    let folder = tempfile::tempdir()?;
    let mut shell = shell(&folder)?.stdin(Stdio::piped()).spawn()?;
    let (mut sql, printed) = shell.stdin.take().zip(shell.stdout.take()).ok_or("no pipes")?;
    let (mut printed, mut peaks) = (BufReader::new(printed).lines(), Vec::new());
    writeln!(sql, "{} {BARS}", ticks("CSV", location))?;
    for round in 0..ROUNDS {
        send(&lines("CSV", round * RECORDS)?)?;
        let mut rows_in = 0;
        while rows_in < (round + 1) * RECORDS {
            std::thread::sleep(Duration::from_millis(100));
            writeln!(sql, "SELECT rows_in, error FROM jobs();")?;
            let row = printed.nth(1).ok_or("the shell has ended")??;
            rows_in = row.strip_suffix(',').ok_or_else(|| row.clone())?.parse()?;
        }
        peaks.push(peak_megabytes(shell.id()).map_or("unknown".to_owned(), |it| it.to_string()));
    }
    writeln!(sql, "STOP JOB bars;")?;
    drop(sql);
    shell.wait()?;
    Ok(peaks.join(", "))
}

/// Only on Linux.
fn peak_megabytes(process: u32) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.trim().strip_suffix(" kB")?.parse::<u64>().ok()? / 1024)
}
