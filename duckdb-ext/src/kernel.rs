//! A call's plan, bound to the types that DuckDB found for its columns.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use arrow_select::zip::zip;
use transom::sql::{Call, Column, Route, quote_name};
use transom::{Error, Fill, Function, Metric, Plan, Query, Result};

use crate::bridge::{ColumnType, DictionaryCache, Memory, structure};
use crate::call;
use crate::collation::{self, Comparison};
use crate::ffi::{Context, LogicalType, Vector};

/// The output column that holds each window's input rows, in the row form.
pub const ROWS: &str = "__transom_rows";
const ROW: &str = "__transom_row";

/// The columns of `call.before` that come with a [companion](collation).
pub fn compared_columns(call: &Call) -> Vec<usize> {
    let is_compared =
        |&index: &usize| collation::is_compared(&call.query, &call.before[index].name);
    (0..call.before.len()).filter(is_compared).collect()
}

/// The fields of a kernel's output: each one's name, and the column of the plan that it shows.
pub type Shown = Vec<(String, String)>;

/// All the kernel's columns, by their own names.
pub fn own_columns(call: &Call) -> Shown {
    call.kernel_columns().into_iter().map(|name| (name.clone(), name)).collect()
}

/// The call's result, if that only picks and renames the kernel's columns. DuckDB then has one
/// query less to parse and bind, which is a tenth of a small call.
pub fn result_columns(call: &Call) -> Option<Shown> {
    let columns = call.kernel_columns();
    let shown = |result: &Column| {
        let column = columns.iter().find(|column| quote_name(column) == result.sql)?;
        Some((result.name.clone(), column.clone()))
    };
    (call.route == Route::Aggregate).then(|| call.after.iter().map(shown).collect())?
}

/// Turns the vectors of [`rewrite::arguments`](crate::rewrite::arguments) into a plan's input, and
/// its output into structs.
pub struct Kernel {
    pub query: Query,
    pub plan: Plan,
    /// A struct of the output's columns.
    pub output: ColumnType,
    inputs: Vec<Input>,
    pub schema: SchemaRef,
    /// For each field of `output`, the plan's columns of which the first that is not NULL fills it.
    sources: Vec<Vec<usize>>,
}

struct Input {
    name: String,
    argument: usize,
    of: ColumnType,
}

/// What one thread remembers of the chunks that it has read.
pub struct Reader {
    /// For each input that is only a key.
    dictionaries: Vec<Option<DictionaryCache>>,
    /// That of the last chunk, in which keys may have been dictionaries.
    schema: SchemaRef,
    has_checked_types: bool,
}

impl Kernel {
    /// `zone` gives the default time zone.
    pub fn new(
        call: &Call,
        shown: Shown,
        arguments: &[LogicalType],
        context: Context,
        zone: impl FnOnce() -> String,
    ) -> Result<Self> {
        let (compared, collects) = (compared_columns(call), call.route == Route::Collect);
        if arguments.len() != call.before.len() + compared.len() + usize::from(collects) {
            return Err(Error::Invalid("these are not the columns that the call reads".into()));
        }
        let input = |name: &str, argument: usize| -> Result<_> {
            Ok(Input {
                name: name.to_owned(),
                argument,
                of: ColumnType::new(arguments[argument].copy()?)?,
            })
        };
        let before =
            call.before.iter().enumerate().map(|(index, column)| input(&column.name, index));
        let mut inputs = before.collect::<Result<Vec<_>>>()?;
        let mut query = call.query.clone();
        if query.time.is_some() {
            call::default_zone(&mut query.window, &inputs[0].of.data_type(), zone);
        }
        let mut fields: Vec<_> =
            shown.into_iter().map(|(name, column)| (name, vec![column])).collect();
        if collects {
            inputs.push(input(ROW, arguments.len() - 1)?);
            query.metrics.push(Metric::new(ROWS, "collect", &[ROW]));
            fields.push((ROWS.to_owned(), vec![ROWS.to_owned()]));
        }
        for (argument, index) in (call.before.len()..).zip(compared) {
            let (column, companion) =
                (&call.before[index].name, format!("__transom_collated_{index}"));
            let comparison = Comparison::of(&arguments[index], context)?;
            if comparison != Comparison::Plain {
                inputs.push(input(&companion, argument)?);
                let spellings = collation::substitute(&mut query, column, &companion, comparison)?;
                for (_, sources) in fields.iter_mut().filter(|(_, sources)| sources[0] == *column) {
                    if !spellings.is_empty() {
                        sources.clone_from(&spellings);
                    }
                }
            }
        }
        for input in inputs.iter_mut().filter(|input| is_only_key(&query, &input.name)) {
            input.of.use_as_key();
        }
        Self::plan(query, inputs, fields, context)
    }

    fn plan(
        query: Query,
        inputs: Vec<Input>,
        mut fields: Vec<(String, Vec<String>)>,
        context: Context,
    ) -> Result<Self> {
        let columns =
            inputs.iter().map(|input| Field::new(&input.name, input.of.data_type(), true));
        let schema = Arc::new(Schema::new(columns.collect::<Vec<_>>()));
        let types = Types { query: &query, inputs: &inputs, context };
        types.refuse_constants()?;
        let plan = Plan::new(&query, &schema)?;
        let produced = plan.schema();
        if query.event_time.emit == transom::Emit::Late {
            fields = vec![(Plan::POSITION.to_owned(), vec![Plan::POSITION.to_owned()])];
        }
        let indices = |names: &[String]| names.iter().map(|name| produced.index_of(name)).collect();
        let sources =
            fields.iter().map(|(_, names)| indices(names)).collect::<Result<Vec<Vec<_>>, _>>()?;
        let of =
            |sources: &Vec<usize>| ColumnType::new(types.of_output(produced.field(sources[0]))?);
        let columns = sources.iter().map(of).collect::<Result<Vec<_>>>()?;
        let named: Vec<_> = fields.iter().map(|(name, _)| name).zip(&columns).collect();
        let output = ColumnType::structure(context, &named)?;
        Ok(Self { query, plan, output, inputs, schema, sources })
    }

    /// A copy of a chunk, without dictionaries.
    pub fn copy(&self, arguments: &[Vector]) -> Result<RecordBatch> {
        // SAFETY: the batch owns its memory.
        unsafe { self.read(&mut self.reader_caching(|_| false), arguments, Memory::Owned) }
    }

    /// A reader that keeps the dictionaries of keys.
    pub fn reader(&self) -> Reader {
        self.reader_caching(|input| is_only_key(&self.query, &input.name))
    }

    fn reader_caching(&self, is_cached: impl Fn(&Input) -> bool) -> Reader {
        let cache = |input| is_cached(input).then(DictionaryCache::default);
        Reader {
            dictionaries: self.inputs.iter().map(cache).collect(),
            schema: self.schema.clone(),
            has_checked_types: false,
        }
    }

    /// A chunk, with the dictionaries that `reader` keeps.
    ///
    /// # Safety
    /// A borrowed batch must not be read after the callback returns.
    pub unsafe fn read(
        &self,
        reader: &mut Reader,
        arguments: &[Vector],
        memory: Memory,
    ) -> Result<RecordBatch> {
        if !reader.has_checked_types {
            self.inputs.iter().try_for_each(|input| input.of.check(arguments[input.argument]))?;
            reader.has_checked_types = true;
        }
        let mut columns = Vec::with_capacity(self.inputs.len());
        for (input, cache) in self.inputs.iter().zip(&mut reader.dictionaries) {
            // SAFETY: one call site's vectors keep their types.
            columns.push(unsafe {
                input.of.read_checked(arguments[input.argument], cache.as_mut(), memory)?
            });
        }
        let types = columns.iter().map(|column| column.data_type());
        if !types.clone().eq(reader.schema.fields().iter().map(|field| field.data_type())) {
            let field =
                |(input, of): (&Input, &DataType)| Field::new(&input.name, of.clone(), true);
            reader.schema =
                Arc::new(Schema::new(self.inputs.iter().zip(types).map(field).collect::<Vec<_>>()));
        }
        Ok(RecordBatch::try_new(reader.schema.clone(), columns)?)
    }

    /// A batch of the plan's output as values of [`output`](Self::output).
    pub fn present(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        let column = |sources: &Vec<usize>| {
            let mut columns = sources.iter().map(|&index| batch.column(index).clone());
            let first =
                columns.next().ok_or_else(|| Error::Invalid("a column has no source".into()))?;
            columns.try_fold(first, |first, next| {
                let is_valid = BooleanBuffer::collect_bool(first.len(), |row| first.is_valid(row));
                Ok(zip(&BooleanArray::new(is_valid, None), &first, &next)?)
            })
        };
        structure(self.sources.iter().map(column).collect::<Result<_>>()?)
    }
}

fn is_only_key(query: &Query, name: &String) -> bool {
    let reads = |metric: &Metric| {
        let mut columns = metric.args.iter().chain(&metric.filter);
        columns.any(|column| column == name)
            || metric.order_by.iter().any(|key| key.column == *name)
    };
    query.by.contains(name) && query.time.as_ref() != Some(name) && !query.metrics.iter().any(reads)
}

/// Finds the DuckDB types of a plan's output.
struct Types<'a> {
    query: &'a Query,
    inputs: &'a [Input],
    context: Context<'a>,
}

impl Types<'_> {
    fn of_input(&self, name: &str) -> Option<&ColumnType> {
        self.inputs.iter().find(|input| input.name == name).map(|input| &input.of)
    }

    /// A key, or a metric of its argument's Arrow type, has the DuckDB type that went in.
    fn of_output(&self, field: &Field) -> Result<LogicalType> {
        let (name, context) = (field.name(), self.context);
        let source = match self.query.metrics.iter().find(|metric| metric.name == *name) {
            Some(Metric { function: Function::Builtin(function), args, .. })
                if function == "collect" =>
            {
                let types = args.iter().filter_map(|name| self.of_input(name));
                let fields =
                    types.enumerate().map(|(index, of)| (format!("f{index}"), of.logical()));
                return LogicalType::structure(context, &fields.collect::<Vec<_>>())?.list(context);
            }
            Some(metric) => metric.args.first(),
            None => self.query.by.iter().find(|key| *key == name),
        };
        match source.and_then(|source| self.of_input(source)) {
            Some(of) if of.data_type() == *field.data_type() => of.logical().copy(),
            _ => Ok(ColumnType::for_arrow(context, field.data_type())?.into_logical()),
        }
    }

    /// A constant would be cast to an encoded type's bytes, which mean something else.
    fn refuse_constants(&self) -> Result<()> {
        for metric in &self.query.metrics {
            let Function::Builtin(function) = &metric.function else { continue };
            let of = metric.args.first().and_then(|name| self.of_input(name));
            let Some(of) = of.filter(|of| of.is_encoded()) else { continue };
            let counts = transom::aggregate::signature(function).is_some_and(|known| known.counts);
            let skips = function.to_ascii_lowercase().ends_with("not") && !metric.params.is_empty();
            if skips || !counts && matches!(metric.fill, Fill::Constant(_) | Fill::PreviousOf(_)) {
                return Err(Error::Invalid(format!(
                    "`{}` cannot mix a constant or another metric with values of type {}. Cast \
                     them to VARCHAR",
                    metric.name,
                    of.logical().to_text()?
                )));
            }
        }
        Ok(())
    }
}
