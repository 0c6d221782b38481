use std::sync::Arc;

use datafusion::arrow::array::{BinaryArray, Int64Array, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use transom_shell::{DecodeError, Decoder};

use crate::support::Rig;

/// A record is any number of ticks, of two bytes each.
struct Pairs;

impl Decoder for Pairs {
    fn decode(
        &self,
        records: &BinaryArray,
        schema: &SchemaRef,
    ) -> Result<RecordBatch, DecodeError> {
        if records.iter().flatten().any(|record| record.len() % 2 == 1) {
            return Err("its length is odd".into());
        }
        let column = |byte: usize| {
            let pairs = records.iter().flatten().flat_map(|record| record.chunks(2));
            Arc::new(Int64Array::from_iter_values(pairs.map(|pair| pair[byte].into()))) as _
        };
        Ok(RecordBatch::try_new(Arc::clone(schema), vec![column(0), column(1)])?)
    }
}

struct Panics;

impl Decoder for Panics {
    fn decode(&self, _: &BinaryArray, _: &SchemaRef) -> Result<RecordBatch, DecodeError> {
        panic!("a bug in the decoder")
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_users_decoder_gives_rows_and_rejects() {
    let rig = Rig::new();
    rig.session.register_decoder("pairs", Pairs);
    rig.send(0, &[&[1, 10, 2, 20][..], &[255], &[], &[3, 30]]);
    rig.declare("ticks", "PAIRS", "'end' latest").await;
    let job = "CREATE TABLE got (t INT, v INT); CREATE TABLE bad (position VARCHAR, record BYTEA, error VARCHAR);
        CREATE JOB j OPTIONS (rejects bad) AS INSERT INTO got SELECT * FROM ticks; WAIT JOB j; SELECT * FROM got";
    assert_eq!(rig.rows(job).await, ["1,10", "2,20", "3,30"]);
    assert_eq!(
        rig.rows("SELECT * FROM bad").await,
        ["\"partition 0, offset 1\",ff,its length is odd"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_decoders_panic_is_an_error_and_not_the_end_of_the_input() {
    let rig = Rig::new();
    rig.session.register_decoder("panics", Panics);
    rig.send(0, &["1"]);
    rig.declare("ticks", "PANICS", "").await;
    assert!(rig.error("SELECT * FROM ticks").await.contains("a bug in the decoder"));
}
