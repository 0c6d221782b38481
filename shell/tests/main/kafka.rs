use std::sync::Arc;
use std::time::Duration;

use datafusion::physical_plan::collect;
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

use crate::support::Rig;

const SUMS: &str =
    "SELECT window_start, sum(v) FROM tumble(ticks, t, 10, watermark => 0) GROUP BY 1";
const GOT: &str = "CREATE TABLE got (t BIGINT, v BIGINT)";

#[tokio::test(flavor = "multi_thread")]
async fn partitions_and_the_start_choose_the_messages() {
    let rig = Rig::new();
    rig.send(0, &["1,1", "\u{feff}2,2\r\n3,3\r\n", ""]);
    rig.send(1, &["4,4", "5,5"]);
    for (options, expected) in [
        ("", &["1", "2", "3", "4", "5"][..]),
        ("partitions '1'", &["4", "5"]),
        ("start 1", &["2", "3", "5"]),
        ("start latest", &[]),
        ("start '2200-01-01'", &[]),
    ] {
        rig.declare("ticks", "CSV", &format!("'end' latest, {options}")).await;
        assert_eq!(rig.rows("SELECT t FROM ticks").await, expected, "{options}");
    }
    for (options, cause) in [
        ("partitions '0, 7'", "no partition 7"),
        ("start 99", "auto.offset.reset"),
        ("'kafka.no.such' 1", "'kafka.no.such'"),
    ] {
        rig.declare("ticks", "CSV", options).await;
        let error = rig.error("SELECT * FROM ticks").await;
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_message_does_not_run_into_the_next() {
    let rig = Rig::new();
    rig.send(0, &["1,\"1", "\"", "2,2"]);
    rig.send(1, &["{\"t\":", "1}", "{\n\"t\": 2,\n\"v\": 2\n}"]);
    for (format, partition) in [("CSV", 0), ("JSON", 1)] {
        rig.declare("ticks", format, &format!("partitions {partition}")).await;
        let error = rig.error("SELECT * FROM ticks").await;
        assert!(error.contains(&format!("partition {partition}, offset 0")), "{error}");
        rig.declare(
            "ticks",
            format,
            &format!("partitions {partition}, on_error drop, 'end' latest"),
        )
        .await;
        assert_eq!(rig.rows("SELECT * FROM ticks").await, ["2,2"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_idle_partition_holds_the_watermark_until_its_timeout() {
    let rig = Rig::new();
    rig.send(0, &["1,1", "11,2"]);
    rig.declare("ticks", "CSV", "").await;
    let folder = tempfile::tempdir().unwrap();
    let impatient = SUMS.replace("=> 0", "=> 0, idle_timeout => '2 seconds'");
    rig.rows(&format!(
        "{GOT}; CREATE JOB patient AS INSERT INTO got {SUMS};
         CREATE JOB impatient OPTIONS (checkpoint '{}', commit_rows 1) AS INSERT INTO got {impatient}",
        folder.path().display()
    ))
    .await;
    let jobs = "SELECT name, rows_in, rows_out, watermark, lag FROM jobs()";
    rig.until(jobs, &["impatient,2,1,11,0", "patient,2,0,,0"]).await;
    rig.send(1, &["12,4"]);
    rig.until(jobs, &["impatient,3,1,12,0", "patient,3,1,11,0"]).await;
    assert_eq!(rig.rows("SELECT * FROM got").await, ["0,1", "0,1"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_outlasts_the_loss_of_a_broker_and_of_all() {
    let rig = Rig::new();
    rig.declare("ticks", "CSV", "").await;
    rig.declare("sums", "JSON", "key t").await;
    rig.rows(&format!(
        "{GOT}; CREATE JOB write AS INSERT INTO sums {SUMS}; CREATE JOB read AS INSERT INTO got SELECT * FROM sums"
    ))
    .await;
    let send =
        |time: i32| (0..2).for_each(|partition| rig.send(partition, &[format!("{time},{time}")]));
    send(1);
    send(11);
    rig.until("SELECT * FROM got", &["0,2"]).await;

    rig.cluster.broker_down(1).unwrap();
    for (topic, partition) in [("ticks", 0), ("ticks", 1), ("sums", 0)] {
        rig.cluster.partition_leader(topic, partition, Some(2)).unwrap();
    }
    send(21);
    rig.until("SELECT * FROM got", &["0,2", "10,22"]).await;

    rig.cluster.broker_down(2).unwrap();
    let jobs = "SELECT status, error LIKE '%waiting for a broker%' FROM jobs()";
    rig.until(jobs, &["running,true", "running,true"]).await;
    rig.cluster.broker_up(2).unwrap();
    send(31);
    rig.until("SELECT * FROM got", &["0,2", "10,22", "20,42"]).await;
    rig.until(jobs, &["running,", "running,"]).await;

    rig.cluster.broker_down(2).unwrap();
    assert_eq!(rig.rows("STOP JOB read; SELECT status FROM jobs()").await, ["running", "stopped"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_checkpoint_keeps_offsets_windows_and_each_partitions_progress() {
    let (rig, folder) = (Rig::new(), tempfile::tempdir().unwrap());
    rig.send(0, &["0,100"]);
    rig.declare("ticks", "CSV", "start latest, 'kafka.sasl.password' 'hunter2'").await;
    let path = folder.path().display();
    rig.rows(&format!(
        "{GOT}; CREATE JOB j OPTIONS (checkpoint '{path}') AS INSERT INTO got {SUMS}; STOP JOB j"
    ))
    .await;

    // `latest` was when the job first started.
    rig.send(0, &["1,1", "25,2"]);
    rig.send(1, &["2,4"]);
    rig.rows("START JOB j").await;
    rig.until("SELECT rows_in FROM jobs()", &["3"]).await;
    rig.rows("STOP JOB j; START JOB j").await;
    rig.send(1, &["3,8", "15,0"]);
    rig.until("SELECT * FROM got", &["0,13"]).await;
    rig.session.close().await.unwrap();

    let saved = std::fs::read(folder.path().join("public.j.checkpoint")).unwrap();
    assert!(!String::from_utf8_lossy(&saved).contains("hunter2"));
}

#[tokio::test(flavor = "multi_thread")]
async fn late_rows_go_to_a_topic_and_a_failed_delivery_fails_the_job() {
    let rig = Rig::new();
    rig.send(0, &["11,1", "2,2"]);
    rig.declare("ticks", "CSV", "partitions 0, 'end' latest").await;
    rig.declare("sums", "CSV", "'end' latest").await;
    let job =
        format!("{GOT}; CREATE JOB j OPTIONS (late sums) AS INSERT INTO got {SUMS}; WAIT JOB j");
    assert_eq!(rig.rows(&format!("{job}; SELECT * FROM sums")).await, ["2,2"]);

    let refusal = RDKafkaRespErr::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
    rig.cluster.request_errors(RDKafkaApiKey::Produce, &[refusal]);
    let error = rig.error("INSERT INTO sums VALUES (1, 1)").await;
    assert!(error.contains("could not be delivered") && error.contains("authorization"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_row_that_cannot_be_written_names_the_cause() {
    let rig = Rig::new();
    let brokers = rig.cluster.bootstrap_servers();
    let insert = |options: &str| {
        format!(
            "CREATE OR REPLACE UNBOUNDED EXTERNAL TABLE texts (t VARCHAR) STORED AS CSV
             LOCATION 'kafka://{brokers}/sums' OPTIONS ({options}); INSERT INTO texts VALUES (repeat('x', 3000))"
        )
    };
    for (limit, size) in
        [("'kafka.message.max.bytes'", 2000), ("'kafka.queue.buffering.max.kbytes'", 2)]
    {
        let error = rig.error(&insert(&format!("{limit} {size}"))).await;
        assert!(error.contains(&format!("3000 bytes is too large; raise {limit}")), "{error}");
    }

    let refusal = RDKafkaRespErr::RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED;
    rig.cluster.request_errors(RDKafkaApiKey::InitProducerId, &[refusal]);
    let error = rig.error(&insert("key t")).await;
    assert!(error.contains("Cluster authorization failed"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn every_compression_is_written_and_read() {
    for codec in ["gzip", "snappy", "lz4", "zstd"] {
        let rig = Rig::new();
        rig.declare("sums", "JSON", &format!("'end' latest, 'kafka.compression.type' {codec}"))
            .await;
        // The mock keeps 5 MB of a partition, so only compressed are all of these still there.
        let insert = "INSERT INTO sums SELECT 1000000000000000000, 1000000000000000000 + value FROM range(150000)";
        let read = "SELECT window_start, count(*), sum(v % 1000000) FROM tumble(sums, t, 10, watermark => 0) GROUP BY 1";
        let expected = "1000000000000000000,150000,11249925000";
        assert_eq!(rig.rows(&format!("{insert}; {read}")).await, [expected], "{codec}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_message_is_an_error() {
    let rig = Rig::new();
    rig.send_with_wrong_checksum(*b"1,7");
    rig.declare("ticks", "CSV", "'end' latest").await;
    let error = rig.error("SELECT * FROM ticks").await;
    assert!(error.contains("partition 0") && error.contains("CRC"), "{error}");
    rig.declare("ticks", "CSV", "'end' latest, 'kafka.check.crcs' 'false'").await;
    assert_eq!(rig.rows("SELECT * FROM ticks").await, ["1,7"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_query_waits_out_a_new_topic_and_failed_fetches() {
    use RDKafkaRespErr::*;
    let rig = Rig::new();
    rig.send(0, &["1,1"]);
    rig.declare("ticks", "CSV", "'end' latest").await;
    let failures = [RD_KAFKA_RESP_ERR_REQUEST_TIMED_OUT, RD_KAFKA_RESP_ERR_NETWORK_EXCEPTION];
    rig.cluster.request_errors(RDKafkaApiKey::Fetch, &failures);
    rig.cluster.topic_error("ticks", RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE).unwrap();
    let elect = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        rig.cluster.topic_error("ticks", RD_KAFKA_RESP_ERR_NO_ERROR).unwrap();
    };
    assert_eq!(tokio::join!(rig.rows("SELECT * FROM ticks"), elect).0, ["1,1"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_source_counts_its_rows_in_the_metrics() {
    let rig = Rig::new();
    rig.send(0, &["1,1", "2,2", "3,3"]);
    rig.declare("ticks", "CSV", "'end' latest").await;
    let query = rig.session.sql("SELECT * FROM ticks").await.unwrap();
    let (context, plan) = (query.task_ctx(), query.create_physical_plan().await.unwrap());
    collect(Arc::clone(&plan), Arc::new(context)).await.unwrap();
    let analyzed = DisplayableExecutionPlan::with_metrics(plan.as_ref()).indent(false).to_string();
    assert!(
        analyzed.contains("SourceExec: stream=ticks, partitions=2, metrics=[output_rows=3,"),
        "{analyzed}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stalled_sink_shows_as_lag() {
    let (rig, other) = (Rig::new(), Rig::new());
    rig.send(0, &vec!["1,1"; 1000]);
    rig.declare("ticks", "CSV", "batch_rows 10").await;
    let brokers = other.cluster.bootstrap_servers();
    rig.rows(&format!(
        "CREATE UNBOUNDED EXTERNAL TABLE slow (t BIGINT, v BIGINT) STORED AS CSV LOCATION 'kafka://{brokers}/sums'
         OPTIONS ('kafka.queue.buffering.max.messages' 5, 'kafka.linger.ms' 600000, 'kafka.message.timeout.ms' 0);
         CREATE JOB j AS INSERT INTO slow SELECT * FROM ticks"
    ))
    .await;
    rig.until("SELECT rows_in + lag, lag >= 990 FROM jobs()", &["1000,true"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn tls_and_sasl_properties_reach_the_client() {
    let rig = Rig::new();
    let login = "connect_timeout '2s', 'kafka.sasl.mechanism' 'SCRAM-SHA-512', 'kafka.sasl.username' me, \
                 'kafka.sasl.password' hunter2";
    // The mock cluster speaks neither, so the client gets as far as the handshake.
    for (protocol, cause) in [("SASL_SSL", "sasl_ssl://"), ("SASL_PLAINTEXT", "SASL")] {
        rig.declare("ticks", "CSV", &format!("{login}, 'kafka.security.protocol' {protocol}"))
            .await;
        let error = rig.error("SELECT * FROM ticks").await;
        assert!(error.contains("no answer") && error.contains(cause), "{error}");
    }
}
