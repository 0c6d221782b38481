extension:
  name: transom
  description: Stream windows as SQL table functions, with watermarks and incremental streams
  version: @VERSION@
  language: Rust
  build: cargo
  license: MIT OR Apache-2.0
  requires_toolchains: rust;python3
  opt_in_platforms: windows_arm64
  excluded_platforms: linux_amd64_musl;linux_arm64_musl;windows_amd64_mingw;wasm_mvp;wasm_eh;wasm_threads
  maintainers:
    - @MAINTAINER@

repo:
  github: @GITHUB@
  ref: @REF@

docs:
  hello_world: |
    CREATE TABLE trades (ts TIMESTAMP, sym VARCHAR, price DOUBLE);
    INSERT INTO trades VALUES
        ('2025-01-06 09:30:01', 'ABC', 10.0), ('2025-01-06 09:30:40', 'ABC', 10.5), ('2025-01-06 09:31:05', 'ABC', 10.2);

    FROM tumble('trades', 'ts', '1 minute', by => 'sym',
        metrics => 'first(price) AS open, max(price) AS high, min(price) AS low, last(price) AS close');
  extended_description: |
    `tumble`, `hop`, `cumulate`, `session`, `time_bucket_cut` and `count_window` read any table, view, file or query.
    With `metrics` they return one row for each key and window; without, each input row with its window.
    They know time zones and trading hours, fill empty windows, and replay input under a watermark.

    `PRAGMA create_stream` keeps such a query up to date as rows are inserted, in the inserting transaction.
