//! The shell as a library, and Kafka through librdkafka's mock cluster. Each test binary links all
//! of DataFusion, so there is only this one.

mod decoder;
mod kafka;
mod support;
