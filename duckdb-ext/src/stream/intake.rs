//! Copies inserted rows out of DuckDB's vectors, to wait there until their job runs.

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::DataType;
use arrow_select::filter::{filter, filter_record_batch};
use transom::Result;
use transom::sql::{Call, quote_name};

use crate::bridge::{ColumnType, Memory};
use crate::ffi::{Arguments, Context, Vector};
use crate::kernel::Kernel;
use crate::memory::{Budget, Reservation};

// The places of `transom_job`'s arguments.
const POSITION: usize = 3;
const ROW: usize = 4;
const HASH: usize = 5;
const PASSES: usize = 6;
pub const FIRST_COLUMN: usize = 7;

/// A chunk of inserted rows.
pub struct Chunk {
    /// Its first row's place in input order.
    pub position: i64,
    /// The number of rows and the wrapping sum of their hashes, before the filter.
    pub inserted: usize,
    pub hashes: u64,
    /// What the kernel reads.
    pub columns: RecordBatch,
    /// Every column of the input, in case a row is late.
    pub fields: Vec<ArrayRef>,
    _reservation: Reservation,
}

pub struct Intake {
    fields: Vec<Field>,
    hash: ColumnType,
    /// `BOOLEAN`, if the call has a filter.
    passes: Option<ColumnType>,
}

/// Where a column of the input is kept.
enum Field {
    /// Among the kernel's columns, at this index.
    Shared(usize),
    /// In a copy of its own.
    Copied(ColumnType),
}

impl Intake {
    pub fn new(
        call: &Call,
        kernel: &Kernel,
        arguments: Arguments,
        context: Context,
    ) -> Result<Self> {
        let field = |(name, logical): (String, _)| {
            let (name, of) = (quote_name(&name), ColumnType::new(logical)?);
            let index = call.before.iter().position(|read| read.sql.eq_ignore_ascii_case(&name));
            // The kernel reads some keys in another form.
            let shared = index.filter(|&i| *kernel.schema.field(i).data_type() == of.data_type());
            Ok(shared.map_or(Field::Copied(of), Field::Shared))
        };
        let fields = arguments.logical_type(ROW)?.fields()?.into_iter().map(field);
        let boolean = |_| ColumnType::for_arrow(context, &DataType::Boolean);
        Ok(Self {
            fields: fields.collect::<Result<_>>()?,
            hash: ColumnType::for_arrow(context, &DataType::UInt64)?,
            passes: call.filter.as_ref().map(boolean).transpose()?,
        })
    }

    /// The rows that pass the filter.
    pub fn copy(&self, kernel: &Kernel, budget: &Budget, arguments: &[Vector]) -> Result<Chunk> {
        let passes = self.passes.as_ref().map(|of| of.read(arguments[PASSES])).transpose()?;
        let mut columns = kernel.copy(&arguments[FIRST_COLUMN..])?;
        if let Some(passes) = &passes {
            columns = filter_record_batch(&columns, passes.as_boolean())?;
        }
        let mut bytes = columns.get_array_memory_size();
        let mut field = |(index, field): (usize, &Field)| match field {
            &Field::Shared(column) => Ok(columns.column(column).clone()),
            Field::Copied(of) => {
                let mut values = of.read(arguments[ROW].field(index)?)?;
                if let Some(passes) = &passes {
                    values = filter(&values, passes.as_boolean())?;
                }
                bytes += values.get_array_memory_size();
                Ok(values)
            }
        };
        let fields = self.fields.iter().enumerate().map(&mut field).collect::<Result<_>>()?;
        // SAFETY: only their sum is kept.
        let hashes = unsafe { self.hash.read_as(arguments[HASH], Memory::Borrowed)? };
        let hashes = hashes.as_primitive::<UInt64Type>().values();
        Ok(Chunk {
            position: arguments[POSITION].integer()?,
            inserted: hashes.len(),
            hashes: hashes.iter().copied().fold(0, u64::wrapping_add),
            columns,
            fields,
            _reservation: budget.reserve(bytes)?,
        })
    }
}
