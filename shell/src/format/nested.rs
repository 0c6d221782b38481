//! Lists, structs and maps whose leaves are still text.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, ListArray, MapArray, StringArray, StructArray};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields};

use super::{DecodeError, excerpt};

/// `field` with text for every value that is not a list, struct or map.
pub(super) fn with_text_leaves(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            DataType::List(with_text_leaves(item))
        }
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(with_text_leaves).collect()),
        DataType::Map(entry, sorted) => DataType::Map(with_text_leaves(entry), *sorted),
        _ => DataType::Utf8,
    };
    Arc::new(Field::new(field.name(), data_type, field.is_nullable()))
}

/// Cuts each of `texts` at the first of `separators`, into the parts of a value of `data_type`.
/// The parts stay text. The second separator parts a map's keys from its values.
pub(super) fn split(
    texts: &StringArray,
    data_type: &DataType,
    separators: &[u8],
) -> Result<ArrayRef, DecodeError> {
    let Some((&separator, inner)) = separators.split_first() else {
        return Err("delimited text has only two levels of nesting; use JSON".into());
    };
    let separator = char::from(separator);
    if let DataType::Struct(fields) = data_type {
        return Ok(Arc::new(split_fields(texts, fields, separator)?));
    }
    let lengths = texts.iter().map(|text| text.map_or(0, |text| text.split(separator).count()));
    let (offsets, nulls) = (OffsetBuffer::from_lengths(lengths), texts.nulls().cloned());
    let items = texts.iter().flatten().flat_map(|text| text.split(separator));
    let items: StringArray = items.map(unless_empty).collect();
    if let DataType::Map(entry, sorted) = data_type {
        let entries = split(&items, entry.data_type(), inner)?;
        let entry = Arc::new(Field::new(entry.name(), entries.data_type().clone(), false));
        let entries = StructArray::from(entries.to_data());
        return Ok(Arc::new(MapArray::try_new(entry, offsets, entries, nulls, *sorted)?));
    }
    let item = Arc::new(Field::new_list_field(DataType::Utf8, true));
    Ok(Arc::new(ListArray::try_new(item, offsets, Arc::new(items), nulls)?))
}

fn split_fields(
    texts: &StringArray,
    fields: &Fields,
    separator: char,
) -> Result<StructArray, DecodeError> {
    if let Some(text) =
        texts.iter().flatten().find(|text| text.split(separator).count() != fields.len())
    {
        let (text, count) = (excerpt(text), fields.len());
        return Err(
            format!("{text} does not have {count} parts with '{separator}' between them").into()
        );
    }
    let part = |index| {
        let parts =
            texts.iter().map(|text| text?.split(separator).nth(index).and_then(unless_empty));
        Arc::new(parts.collect::<StringArray>()) as ArrayRef
    };
    let text_fields =
        fields.iter().map(|field| Field::new(field.name(), DataType::Utf8, field.is_nullable()));
    let parts = (0..fields.len()).map(part).collect();
    Ok(StructArray::try_new(text_fields.collect(), parts, texts.nulls().cloned())?)
}

fn unless_empty(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}
