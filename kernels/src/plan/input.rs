//! The input columns that a plan reads.

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Fields, Schema};

use crate::error::invalid;
use crate::value::plain_type;
use crate::{Query, Result};

/// Indices into the input's columns.
pub(crate) struct Input {
    fields: Fields,
    pub(crate) time: Option<usize>,
    pub(crate) keys: Vec<usize>,
    /// What the metrics read, each once.
    pub(crate) values: Vec<usize>,
}

impl Input {
    pub(super) fn new(query: &Query, schema: &Schema) -> Result<Self> {
        let mut input = Self {
            fields: schema.fields().clone(),
            time: None,
            keys: Vec::new(),
            values: Vec::new(),
        };
        input.time = query.time.as_deref().map(|name| input.find(name)).transpose()?;
        input.keys = query.by.iter().map(|name| input.find(name)).collect::<Result<_>>()?;
        Ok(input)
    }

    fn find(&self, name: &str) -> Result<usize> {
        self.fields.find(name).map(|(index, _)| index).ok_or_else(|| {
            let names: Vec<_> = self.fields.iter().map(|field| field.name().as_str()).collect();
            crate::Error::unknown_column(name, &names)
        })
    }

    /// The place of a column among [`values`](Self::values), which it joins if it is new.
    pub(super) fn value(&mut self, name: &str) -> Result<usize> {
        let index = self.find(name)?;
        Ok(super::metrics::place(&mut self.values, index))
    }

    pub(crate) fn value_type(&self, place: usize) -> &DataType {
        plain_type(self.fields[self.values[place]].data_type())
    }

    /// Fails unless the columns that are read have the planned types, encoded or not.
    pub(crate) fn check(&self, batch: &RecordBatch) -> Result<()> {
        for &index in self.time.iter().chain(&self.keys).chain(&self.values) {
            let planned = &self.fields[index];
            let found = batch.columns().get(index).map(|column| plain_type(column.data_type()));
            if found != Some(plain_type(planned.data_type())) {
                return Err(invalid!(
                    "column {index} of a batch must be '{}' of type {}, as in the plan's schema, but it is {}",
                    planned.name(),
                    planned.data_type(),
                    found.map_or("missing".to_owned(), DataType::to_string)
                ));
            }
        }
        Ok(())
    }
}
