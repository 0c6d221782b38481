//! Prints the results of statements about streams and jobs.

use std::io::{Write, stdout};
use std::time::Instant;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::error::Result;
use datafusion::prelude::DataFrame;
use datafusion_cli::print_format::PrintFormat;
use datafusion_cli::print_options::{MaxRows, PrintOptions};
use futures::TryStreamExt;

pub(crate) fn is_table(print: &PrintOptions) -> bool {
    matches!(print.format, PrintFormat::Table | PrintFormat::Automatic)
}

/// Prints a result that is already there.
pub(crate) async fn whole(result: DataFrame, start: Instant, print: &PrintOptions) -> Result<()> {
    let (schema, context) = (result.schema().inner().clone(), result.task_ctx());
    let batches = result.collect().await?;
    let rows = batches.iter().map(RecordBatch::num_rows).sum();
    let format = if is_table(print) { PrintFormat::Table } else { print.format };
    let print = PrintOptions { format, maxrows: MaxRows::Unlimited, ..print.clone() };
    print.print_batches(schema, &batches, start, rows, &context.session_config().options().format)
}

/// Prints a query's rows as they come.
pub(crate) async fn live(query: DataFrame, start: Instant, print: &PrintOptions) -> Result<()> {
    let format = query.task_ctx().session_config().options().format.clone();
    let mut batches = query.execute_stream().await?;
    let (mut table, mut rows) = (Table::new(&batches.schema()), 0);
    while let Some(batch) = batches.try_next().await? {
        let mut text = Vec::new();
        let (is_first, schema) = (rows == 0, batch.schema());
        rows += batch.num_rows();
        match is_table(print) {
            true => table.write_rows(&batch, &(&format).try_into()?, &mut text)?,
            false => print.format.print_batches(
                &mut text,
                schema,
                &[batch],
                MaxRows::Unlimited,
                is_first,
                &format,
            )?,
        }
        stdout().write_all(&text)?;
    }
    if is_table(print) {
        table.write_end(&mut stdout())?;
    }
    if !print.quiet {
        writeln!(
            stdout(),
            "{rows} row(s) fetched.\nElapsed {:.3} seconds.\n",
            start.elapsed().as_secs_f64()
        )?;
    }
    Ok(())
}

/// A table whose columns are as wide as the rows so far need.
struct Table {
    /// Until the first rows show how wide to print them.
    names: Option<Vec<String>>,
    widths: Vec<usize>,
}

impl Table {
    fn new(schema: &Schema) -> Self {
        let names: Vec<_> = schema.fields().iter().map(|field| field.name().clone()).collect();
        Self { widths: names.iter().map(|name| name.chars().count()).collect(), names: Some(names) }
    }

    fn write_rows(
        &mut self,
        batch: &RecordBatch,
        options: &FormatOptions<'_>,
        out: &mut impl Write,
    ) -> Result<()> {
        let mut rows = vec![Vec::new(); batch.num_rows()];
        for (column, width) in batch.columns().iter().zip(&mut self.widths) {
            let formatter = ArrayFormatter::try_new(column, options)?;
            for (index, row) in rows.iter_mut().enumerate() {
                let cell = formatter.value(index).try_to_string()?;
                *width = cell.chars().count().max(*width);
                row.push(cell);
            }
        }
        for row in rows {
            self.write_head(out)?;
            self.write_row(&row, out)?;
        }
        Ok(())
    }

    fn write_end(&mut self, out: &mut impl Write) -> std::io::Result<()> {
        self.write_head(out)?;
        self.write_rule(out)
    }

    fn write_head(&mut self, out: &mut impl Write) -> std::io::Result<()> {
        let Some(names) = self.names.take() else { return Ok(()) };
        self.write_rule(out)?;
        self.write_row(&names, out)?;
        self.write_rule(out)
    }

    fn write_row(&self, cells: &[String], out: &mut impl Write) -> std::io::Result<()> {
        for (cell, width) in cells.iter().zip(&self.widths) {
            write!(out, "| {cell}{} ", " ".repeat(width - cell.chars().count()))?;
        }
        writeln!(out, "|")
    }

    fn write_rule(&self, out: &mut impl Write) -> std::io::Result<()> {
        self.widths.iter().try_for_each(|width| write!(out, "+{}", "-".repeat(width + 2)))?;
        writeln!(out, "+")
    }
}
