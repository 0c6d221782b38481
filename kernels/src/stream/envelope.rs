//! What surrounds stored records: their kind and version, the query that they are of, the caller's
//! token, and a checksum.
//!
//! ```text
//! magic (8 bytes) | version (u32) | Header | records | CRC-32 of all before (u32)
//! ```

use arrow_schema::DataType;
use serde::{Deserialize, Serialize};

use super::table::Shard;
use crate::limits::SNAPSHOT_BYTES;
use crate::plan::Layers;
use crate::value::plain_type;
use crate::{Emit, Error, Function, Result, stored};

/// The version that is written. Every earlier one must stay readable.
const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Snapshot,
    Changes,
}

impl Kind {
    fn magic(self) -> &'static [u8; 8] {
        match self {
            Self::Snapshot => b"TRANSOMS",
            Self::Changes => b"TRANSOMC",
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Snapshot => "a snapshot",
            Self::Changes => "a log of changes",
        }
    }
}

/// The parts of a query that decide what its state means.
const PARTS: [&str; 5] = ["time column", "window", "keys", "metrics", "event-time or fill options"];

#[derive(Serialize, Deserialize)]
pub(super) struct Header<'a> {
    /// A checksum of each of [`PARTS`].
    query: [u32; PARTS.len()],
    pub(super) shard: Shard,
    pub(super) token: &'a [u8],
}

pub(super) fn seal(
    kind: Kind,
    plan: &Layers,
    shard: Shard,
    token: &[u8],
    records: impl FnOnce(&mut Vec<u8>) -> Result<()>,
) -> Result<Vec<u8>> {
    let mut out = [&kind.magic()[..], &FORMAT_VERSION.to_le_bytes()].concat();
    stored::write(&Header { query: fingerprint(plan)?, shard, token }, &mut out)?;
    records(&mut out)?;
    out.extend(crc32fast::hash(&out).to_le_bytes());
    check_size(kind, out.len() as u64).map(|()| out)
}

fn check_size(kind: Kind, bytes: u64) -> Result<()> {
    if bytes > SNAPSHOT_BYTES {
        return Err(Error::Limit(format!(
            "{} has {bytes} bytes, and the limit is {SNAPSHOT_BYTES}; keep less state with key_ttl \
             or shorter windows, or divide the keys among several streams",
            kind.name()
        )));
    }
    Ok(())
}

/// The header and the records.
pub(super) fn open<'a>(
    kind: Kind,
    plan: &Layers,
    bytes: &'a [u8],
) -> Result<(Header<'a>, &'a [u8])> {
    let Some(rest) = bytes.strip_prefix(kind.magic()) else {
        return Err(Error::Snapshot(format!(
            "these bytes are not {} of a Transom stream",
            kind.name()
        )));
    };
    check_size(kind, bytes.len() as u64)?;
    let parts = rest
        .split_first_chunk()
        .and_then(|(version, rest)| Some((version, rest.split_last_chunk()?)));
    let Some((&version, (mut body, &checksum))) = parts else {
        return Err(stored::corrupt("it is cut short"));
    };
    if u32::from_le_bytes(checksum) != crc32fast::hash(&bytes[..bytes.len() - checksum.len()]) {
        return Err(stored::corrupt("its checksum does not match, so it was cut short or changed"));
    }
    let version = u32::from_le_bytes(version);
    if version != FORMAT_VERSION {
        return Err(Error::Snapshot(format!(
            "it has format {version}, and this release reads up to {FORMAT_VERSION}; upgrade Transom"
        )));
    }
    let header: Header<'_> = stored::read(&mut body)?;
    let ours = fingerprint(plan)?;
    match (0..PARTS.len()).find(|&part| header.query[part] != ours[part]) {
        Some(part) => Err(Error::Snapshot(format!(
            "it is of another query, which differs in its {}; restore it with the query and column types that made it",
            PARTS[part]
        ))),
        None => Ok((header, body)),
    }
}

fn fingerprint(plan: &Layers) -> Result<[u32; PARTS.len()]> {
    fn checksum(value: &impl Serialize) -> Result<u32> {
        let mut bytes = Vec::new();
        stored::write(value, &mut bytes).map(|()| crc32fast::hash(&bytes))
    }
    let query = &plan.query;
    let keys: Vec<_> = query
        .by
        .iter()
        .zip(&plan.key_codecs)
        .map(|(name, codec)| (name, type_name(codec.data_type())))
        .collect();
    let metrics = query.metrics.iter().map(|metric| {
        let function = match &metric.function {
            Function::Builtin(name) => {
                crate::aggregate::signature(name).map(|signature| signature.name)
            }
            Function::Custom(_) => None,
        };
        (function, &metric.args, &metric.params, &metric.filter, &metric.order_by, metric.tail)
    });
    let value_types: Vec<_> =
        (0..plan.input.values.len()).map(|place| type_name(plan.input.value_type(place))).collect();
    let gaps = plan.gaps.as_ref().map(|gaps| (gaps.after, gaps.before, gaps.limit));
    Ok([
        checksum(&(&query.time, type_name(plan.axis.data_type())))?,
        checksum(&query.window)?,
        checksum(&keys)?,
        checksum(&(metrics.collect::<Vec<_>>(), value_types))?,
        checksum(&(plan.rules, plan.rules.emit == Emit::Updates, gaps))?,
    ])
}

/// What stored values of a type depend on, in words that no upgrade of Arrow changes.
fn type_name(data_type: &DataType) -> String {
    use DataType as T;
    let unit = |unit: &arrow_schema::TimeUnit| match unit {
        arrow_schema::TimeUnit::Second => "s",
        arrow_schema::TimeUnit::Millisecond => "ms",
        arrow_schema::TimeUnit::Microsecond => "us",
        arrow_schema::TimeUnit::Nanosecond => "ns",
    };
    let data_type = plain_type(data_type);
    let kind = match data_type {
        T::Utf8 | T::LargeUtf8 | T::Utf8View => "text".to_owned(),
        T::Binary | T::LargeBinary | T::BinaryView => "bytes".to_owned(),
        T::FixedSizeBinary(width) => format!("bytes {width}"),
        T::Timestamp(precision, zone) => {
            format!("timestamp {} {}", unit(precision), zone.as_deref().unwrap_or(""))
        }
        T::Time32(precision) | T::Time64(precision) => format!("time {}", unit(precision)),
        T::Duration(precision) => format!("duration {}", unit(precision)),
        T::Date32 | T::Date64 => "date".to_owned(),
        T::Interval(_) => "interval".to_owned(),
        T::Boolean => "boolean".to_owned(),
        T::Decimal32(_, scale)
        | T::Decimal64(_, scale)
        | T::Decimal128(_, scale)
        | T::Decimal256(_, scale) => format!("decimal {scale}"),
        T::List(item)
        | T::LargeList(item)
        | T::ListView(item)
        | T::LargeListView(item)
        | T::Map(item, _) => format!("[{}]", type_name(item.data_type())),
        T::FixedSizeList(item, length) => format!("[{}; {length}]", type_name(item.data_type())),
        T::Struct(fields) => format!(
            "({})",
            fields.iter().map(|field| type_name(field.data_type())).collect::<Vec<_>>().join(", ")
        ),
        other if other.is_floating() => "float".to_owned(),
        other if other.is_signed_integer() => "signed".to_owned(),
        other if other.is_unsigned_integer() => "unsigned".to_owned(),
        _ => "other".to_owned(),
    };
    format!("{kind}/{}", data_type.primitive_width().unwrap_or(0))
}

#[test]
fn a_snapshot_past_the_limit_is_refused() {
    assert!(check_size(Kind::Snapshot, SNAPSHOT_BYTES).is_ok());
    std::assert_matches!(check_size(Kind::Snapshot, SNAPSHOT_BYTES + 1), Err(Error::Limit(_)));
}
