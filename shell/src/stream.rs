//! A stream: the table that `CREATE UNBOUNDED EXTERNAL TABLE` makes.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{TableReference, internal_err, plan_err};
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{DdlStatement, Expr, LogicalPlan, SortExpr, TableType};
use datafusion::physical_expr::create_lex_ordering;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::sql::parser::{CreateExternalTable, Statement};
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast;

use crate::format::{Decoder, Format};
use crate::kafka::Topic;
use crate::options::{Options, quoted};
use crate::sink::{KafkaSink, PipeSink, Sink};
use crate::source::{Decoding, KafkaSource, LineSource, Socket, SourceExec};

pub(crate) struct StreamTable {
    pub name: TableReference,
    pub stored_as: String,
    pub location: String,
    /// Without secrets.
    definition: String,
    order: Vec<Vec<SortExpr>>,
    decoding: Arc<Decoding>,
    drops_bad_records: bool,
    endpoint: Endpoint,
}

enum Endpoint {
    /// `key` is the column that gives a written message its key.
    Kafka {
        source: Arc<KafkaSource>,
        key: Option<usize>,
    },
    Lines(Arc<LineSource>),
}

impl StreamTable {
    /// The stream that `statement` declares. `decoder` is the one that it names, if any.
    pub async fn new(
        mut statement: CreateExternalTable,
        decoder: Option<Arc<dyn Decoder>>,
        state: &SessionState,
    ) -> Result<Self> {
        let mut options = Options::new(std::mem::take(&mut statement.options))?;
        let listed = options.listed();
        let [location] = &statement.locations[..] else {
            return plan_err!("a stream has one LOCATION");
        };
        let location = location.trim().to_owned();
        if statement.columns.is_empty() || !statement.table_partition_cols.is_empty() {
            return plan_err!("a stream needs a list of columns, and cannot be PARTITIONED BY");
        }
        let definition = definition(&statement, &location, &listed);
        let stored_as = statement.file_type.clone();
        let (name, schema, order) = plan_columns(statement, state).await?;

        let url = location.split_once("://").map(|(scheme, rest)| (scheme.to_lowercase(), rest));
        let url = url.as_ref().map(|(scheme, rest)| (scheme.as_str(), *rest));
        if url.is_some_and(|(scheme, rest)| scheme != "file" && rest.contains('@')) {
            return plan_err!(
                "a LOCATION is listed, so it cannot hold a password; put that in OPTIONS"
            );
        }
        let format = match decoder {
            Some(decoder) => Format::Custom(decoder),
            None => Format::named(&stored_as, matches!(url, Some(("tcp", _))), &mut options)?,
        };
        let decoding = Arc::new(Decoding::new(format, schema, &mut options, state)?);
        let drops_bad_records =
            options.choice("on_error", &[("stop", false), ("drop", true)])? == Some(true);
        let endpoint = Endpoint::new(&location, url, &decoding, &mut options)?;
        options.finish()?;
        Ok(Self {
            name,
            stored_as,
            location,
            definition,
            order,
            decoding,
            drops_bad_records,
            endpoint,
        })
    }

    /// What appends rows to the stream.
    pub async fn sink(&self) -> Result<Box<dyn Sink>> {
        let encoder = self.decoding.format.encoder()?;
        encoder.check(&self.decoding.schema)?;
        Ok(match &self.endpoint {
            Endpoint::Kafka { source, key } => {
                Box::new(KafkaSink::open(source.topic(), encoder, *key).await?)
            }
            Endpoint::Lines(source) => {
                match source.path().filter(|_| !self.decoding.format.needs_header()) {
                    Some(path) => Box::new(PipeSink::new(path, encoder)),
                    None => {
                        return plan_err!(
                            "{} can only be read: rows can go to a topic, or a file or pipe without a header",
                            self.name
                        );
                    }
                }
            }
        })
    }
}

impl Endpoint {
    fn new(
        location: &str,
        url: Option<(&str, &str)>,
        decoding: &Arc<Decoding>,
        options: &mut Options,
    ) -> Result<Self> {
        let decoding = Arc::clone(decoding);
        let lines = match url {
            Some(("kafka", address)) => {
                let column = |name: &str| {
                    let mut fields = decoding.schema.fields().iter();
                    decoding
                        .schema
                        .index_of(name)
                        .ok()
                        .or(fields.position(|it| it.name().eq_ignore_ascii_case(name)))
                };
                let key = options.parsed("key", "the name of a column", column)?;
                let source = KafkaSource::new(Topic::new(address, options)?, decoding, options)?;
                return Ok(Self::Kafka { source: Arc::new(source), key });
            }
            Some(("tcp", address)) => {
                LineSource::socket(Socket::new(address, options)?, decoding, options)
            }
            Some(("file", path)) => {
                LineSource::path_or_stdin(PathBuf::from(path), decoding, options)
            }
            None => LineSource::path_or_stdin(PathBuf::from(location), decoding, options),
            Some((scheme, _)) => {
                return plan_err!(
                    "a stream cannot be at {scheme}://; use kafka://, tcp://, 'stdin' or a path"
                );
            }
        };
        Ok(Self::Lines(Arc::new(lines?)))
    }
}

fn definition(statement: &CreateExternalTable, location: &str, options: &str) -> String {
    fn list<T: ToString>(items: &[T]) -> String {
        items.iter().map(T::to_string).collect::<Vec<_>>().join(", ")
    }
    let CreateExternalTable { name, columns, file_type, order_exprs, .. } = statement;
    let mut sql =
        format!("CREATE UNBOUNDED EXTERNAL TABLE {name} ({}) STORED AS {file_type}", list(columns));
    sql.extend(order_exprs.iter().map(|order| format!(" WITH ORDER ({})", list(order))));
    sql += &format!(" LOCATION {}", quoted(location));
    if options.is_empty() { sql } else { format!("{sql} OPTIONS ({options})") }
}

/// The name, columns and declared orders of a stream.
async fn plan_columns(
    mut statement: CreateExternalTable,
    state: &SessionState,
) -> Result<(TableReference, SchemaRef, Vec<Vec<SortExpr>>)> {
    // DataFusion's SQL has no name for the map type, so a map is planned as the list of its entries.
    let are_maps: Vec<_> =
        statement.columns.iter_mut().map(|it| list_entries(&mut it.data_type)).collect();
    // The planner looks the name up, and would open a pipe of that name.
    let name = std::mem::replace(&mut statement.name, ast::Ident::new("new stream").into());
    let name = object_name_to_table_reference(
        name,
        state.config_options().sql_parser.enable_ident_normalization,
    )?;
    let plan = state.statement_to_plan(Statement::CreateExternalTable(statement)).await?;
    let LogicalPlan::Ddl(DdlStatement::CreateExternalTable(table)) = plan else {
        return internal_err!("expected an external table");
    };
    let fields = table.schema.fields().iter().zip(are_maps).map(|(field, is_map)| {
        if let DataType::List(entry) = field.data_type()
            && let DataType::Struct(parts) = entry.data_type()
            && let ([key, value], true) = (&parts[..], is_map)
        {
            // DataFusion cannot look a key up among string views.
            let key_type =
                if key.data_type().is_string() { &DataType::Utf8 } else { key.data_type() };
            let key = Field::new(key.name(), key_type.clone(), false);
            Arc::new(Field::new_map(
                field.name(),
                "entries",
                key,
                Arc::clone(value),
                false,
                field.is_nullable(),
            ))
        } else {
            Arc::clone(field)
        }
    });
    Ok((name, Arc::new(Schema::new(fields.collect::<Vec<_>>())), table.order_exprs))
}

/// Turns a map type into a list of entries, and says whether it was one.
fn list_entries(data_type: &mut ast::DataType) -> bool {
    let ast::DataType::Map(key, value) = data_type else { return false };
    let part = |name, field_type: &ast::DataType| ast::StructField {
        field_name: Some(ast::Ident::new(name)),
        field_type: field_type.clone(),
        options: None,
    };
    let entry = ast::DataType::Struct(
        vec![part("key", key), part("value", value)],
        ast::StructBracketKind::AngleBrackets,
    );
    *data_type = ast::DataType::Array(ast::ArrayElemTypeDef::AngleBracket(Box::new(entry)));
    true
}

/// `state` for a query of streams. Spreading their rows over threads would hold them back.
pub(crate) fn for_streams(mut state: SessionState) -> SessionState {
    state.config_mut().options_mut().execution.target_partitions = 1;
    state
}

/// Whether `plan` scans a stream.
pub(crate) fn reads_stream(plan: &LogicalPlan) -> Result<bool> {
    let stop_at_stream = |plan: &LogicalPlan| {
        let LogicalPlan::TableScan(scan) = plan else { return Ok(TreeNodeRecursion::Continue) };
        let is_stream =
            source_as_provider(&scan.source).is_ok_and(|table| table.is::<StreamTable>());
        Ok(if is_stream { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    };
    Ok(plan.apply_with_subqueries(stop_at_stream)? == TreeNodeRecursion::Stop)
}

impl fmt::Debug for StreamTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.definition)
    }
}

#[async_trait]
impl TableProvider for StreamTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.decoding.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn get_table_definition(&self) -> Option<&str> {
        Some(&self.definition)
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let scan = match &self.endpoint {
            Endpoint::Kafka { source, .. } => source.scan().await?,
            Endpoint::Lines(source) => source.scan(state)?,
        };
        let order =
            create_lex_ordering(&self.decoding.schema, &self.order, state.execution_props())?;
        SourceExec::projected(
            self.name.to_string(),
            scan,
            self.schema(),
            order,
            self.drops_bad_records,
            projection,
        )
    }
}
