//! What a new user writes. `test_install.py` gives it a manifest.

use datafusion::error::Result;
use datafusion::prelude::SessionContext;

#[tokio::main]
async fn main() -> Result<()> {
    let ctx = SessionContext::new();
    transom_datafusion::register(&ctx)?;
    let sql = std::env::args().nth(1).expect("a query");
    ctx.sql(&sql).await?.show().await
}
