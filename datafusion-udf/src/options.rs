//! A session's settings: those under `transom.`, and where its late rows go.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::{config_err, exec_datafusion_err};
use datafusion::config::{
    ConfigEntry, ConfigExtension, ConfigField, ConfigOptions, ExtensionOptions,
};
use datafusion::error::Result;
use datafusion::prelude::SessionContext;
use tokio::sync::mpsc;

/// A destination for the rows of unbounded input that came too late for their windows.
#[async_trait]
pub trait LateRows: Debug + Send + Sync {
    /// Takes some late rows. The query waits for this, and fails if it does.
    async fn write(&self, rows: RecordBatch) -> Result<()>;
}

#[async_trait]
impl LateRows for mpsc::Sender<RecordBatch> {
    async fn write(&self, rows: RecordBatch) -> Result<()> {
        self.send(rows)
            .await
            .map_err(|_| exec_datafusion_err!("the receiver of late rows is closed"))
    }
}

/// Gives `destination` the late rows of the unbounded queries and views that `ctx` plans from now on.
///
/// With a `watermark` or `key_watermark` the rows have all the input's columns. Rows that break an
/// input's declared order have only the columns that the window reads.
pub fn send_late_rows_to(ctx: &SessionContext, destination: impl LateRows + 'static) {
    let state = ctx.state_ref();
    Options::update(state.write().config_mut().options_mut(), |options| {
        options.late_rows = Some(Arc::new(destination));
    });
}

#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub fuse: bool,
    pub keep_order: bool,
    pub late_rows: Option<Arc<dyn LateRows>>,
}

static DEFAULT: Options = Options { fuse: true, keep_order: false, late_rows: None };

impl Options {
    pub fn of(config: &ConfigOptions) -> &Self {
        config.extensions.get().unwrap_or(&DEFAULT)
    }

    pub fn update(config: &mut ConfigOptions, change: impl FnOnce(&mut Self)) {
        let mut options = Self::of(config).clone();
        change(&mut options);
        config.extensions.insert(options);
    }
}

impl ConfigExtension for Options {
    const PREFIX: &'static str = "transom";
}

impl ExtensionOptions for Options {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }

    fn cloned(&self) -> Box<dyn ExtensionOptions> {
        Box::new(self.clone())
    }

    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        match key {
            "fuse" => self.fuse.set("", value),
            "keep_order" => self.keep_order.set("", value),
            _ => config_err!(
                "unknown setting 'transom.{key}'; use transom.fuse or transom.keep_order"
            ),
        }
    }

    fn entries(&self) -> Vec<ConfigEntry> {
        let entry = |name, value: bool, description| ConfigEntry {
            key: format!("{}.{name}", Self::PREFIX),
            value: Some(value.to_string()),
            description,
        };
        vec![
            entry(
                "fuse",
                self.fuse,
                "Runs GROUP BY over a window's row form without expanding rows",
            ),
            entry(
                "keep_order",
                self.keep_order,
                "Makes a query's partitions, read one after another, follow its input order",
            ),
        ]
    }
}
