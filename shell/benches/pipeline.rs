//! Records a second through the `transom` command, from a socket and from Kafka to bars in Parquet.
//!
//! The sender and the broker, which is librdkafka's mock, run in this process and take a core.

use std::io::Write;
use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use datafusion::arrow::{csv, json};
use rdkafka::ClientConfig;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const RECORDS: usize = 4_000_000;
const KEYS: usize = 1000;
/// The mock keeps only 5 MB of each partition, compressed.
const PARTITIONS: usize = 16;
const RUNS: usize = 3;

const COLUMNS: &str = "ts TIMESTAMP, sym VARCHAR, price DOUBLE, volume BIGINT";
/// Decodes every record, and keeps none.
const DECODE: &str = "SELECT * FROM ticks WHERE volume < 0";
const BARS: &str = "
    CREATE EXTERNAL TABLE bars (start TIMESTAMP, stop TIMESTAMP, sym VARCHAR, open DOUBLE, high DOUBLE,
        low DOUBLE, close DOUBLE, volume BIGINT, vwap DOUBLE) STORED AS PARQUET LOCATION 'bars/';
    CREATE JOB bars OPTIONS (checkpoint 'state', commit_interval '1 second') AS INSERT INTO bars
    SELECT * FROM tumble(ticks, ts, '1 minute', by => 'sym', watermark => '1 second', metrics =>
        'first(price) AS open, max(price) AS high, min(price) AS low, last(price) AS close,
         sum(volume) AS total, vwap(price, volume) AS vwap');
    WAIT JOB bars;
    SELECT rows_in FROM jobs()";

fn main() -> Result<()> {
    println!(
        "| M records/s | Arrow's reader | source, decoding | to bars | share | resident MB by quarter |"
    );
    println!("|---|---|---|---|---|---|");
    let only = std::env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    for format in ["CSV", "JSON"].into_iter().filter(|format| format.contains(&only)) {
        let lines = Arc::new(lines(format)?);
        let arrow = (0..RUNS).map(|_| arrow_speed(format, &lines)).collect::<Result<Vec<_>>>()?;
        let arrow = arrow.into_iter().fold(0.0, f64::max);
        let cluster = MockCluster::new(1)?;
        cluster.create_topic("ticks", PARTITIONS as i32, 1)?;
        produce(&cluster.bootstrap_servers(), &lines)?;
        let topic =
            format!("'kafka://{}/ticks' OPTIONS ('end' latest)", cluster.bootstrap_servers());

        for (source, location) in [("socket", serve(Arc::clone(&lines))?), ("Kafka", topic)] {
            let table = format!(
                "CREATE UNBOUNDED EXTERNAL TABLE ticks ({COLUMNS}) STORED AS {format} LOCATION {location}"
            );
            let (decoding, bars) =
                (fastest(&table, DECODE, "")?, fastest(&table, BARS, &RECORDS.to_string())?);
            println!(
                "| {format}, {source} | {arrow:.2} | {:.2} | {:.2} | {:.0}% | {} |",
                decoding.speed,
                bars.speed,
                100.0 * bars.speed / decoding.speed,
                bars.memory
            );
        }
    }
    Ok(())
}

/// A tick every millisecond.
fn lines(format: &str) -> Result<Vec<u8>> {
    let (mut text, mut chance) = (Vec::new(), fastrand::Rng::with_seed(1));
    for tick in 0..RECORDS {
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

/// Sends `lines` to each reader that connects to the location returned.
fn serve(lines: Arc<Vec<u8>>) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let location = format!("'tcp://{}'", listener.local_addr()?);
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

struct Run {
    /// Millions of records a second, from the start of the process to its end.
    speed: f64,
    memory: String,
}

/// The best of some runs, each of which must print `expected` last.
fn fastest(table: &str, sql: &str, expected: &str) -> Result<Run> {
    let runs =
        (0..RUNS).map(|_| run(&format!("{table}; {sql}"), expected)).collect::<Result<Vec<_>>>()?;
    Ok(runs.into_iter().max_by(|a, b| a.speed.total_cmp(&b.speed)).ok_or("there were no runs")?)
}

fn run(sql: &str, expected: &str) -> Result<Run> {
    let shell = std::env::var_os("TRANSOM_SHELL").unwrap_or(env!("CARGO_BIN_EXE_transom").into());
    let (folder, mut command) =
        (tempfile::tempdir()?, Command::new(Path::new(&shell).canonicalize()?));
    command.args(["-q", "--format", "csv", "-c", sql]).current_dir(&folder).stdout(Stdio::piped());
    let (start, mut shell, mut samples) = (Instant::now(), command.spawn()?, Vec::new());
    while shell.try_wait()?.is_none() {
        samples.extend(resident_megabytes(shell.id()));
        std::thread::sleep(Duration::from_millis(5));
    }
    let speed = RECORDS as f64 / start.elapsed().as_secs_f64() / 1e6;
    let output = shell.wait_with_output()?;
    let printed = String::from_utf8(output.stdout)?;
    if !output.status.success() || printed.lines().last().unwrap_or_default() != expected {
        return Err(
            format!("the shell printed {printed:?}, and ended with {}", output.status).into()
        );
    }
    let quarters =
        samples.chunks(samples.len().div_ceil(4).max(1)).filter_map(|it| it.iter().max());
    Ok(Run { speed, memory: quarters.map(u64::to_string).collect::<Vec<_>>().join(", ") })
}

/// Only on Linux.
fn resident_megabytes(process: u32) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.trim().strip_suffix(" kB")?.parse::<u64>().ok()? / 1024)
}
