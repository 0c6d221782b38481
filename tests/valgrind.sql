-- Crosses every kind of call between DuckDB and the extension, for `make test-valgrind`.
SET threads = 2;
CREATE TYPE side AS ENUM ('buy', 'sell');
CREATE TABLE t (ts TIMESTAMP, sym VARCHAR, side side, price DOUBLE, fee DECIMAL(9, 2), legs STRUCT(n INT)[]);
CREATE MACRO feed(start) AS TABLE
    SELECT TIMESTAMP '2025-01-06' + to_seconds(i - i % 3), nullif(repeat('symbol', i % 4), ''),
        ['buy', 'sell'][i % 2 + 1], nullif(i % 17, 0), i % 100 / 4, [{'n': i % 2}]
    FROM range(start, start + 2500) numbers(i);
INSERT INTO t FROM feed(0);

SELECT count(*), max(COLUMNS(*)) FROM tumble('t', 'ts', '1 minute', by => 'sym COLLATE NOCASE AS sym, side',
    metrics => 'first(legs), sum(fee), median(price), count(DISTINCT sym), list(price)', fill => 'prev');
SELECT count(*), max(COLUMNS(*)) FROM hop('t', 'ts::TIMESTAMPTZ', '1 minute', '3 minutes', timezone => 'Asia/Tokyo');
SELECT count(*), max(COLUMNS(*)) FROM session('t', 'ts', '5 seconds', by => 'legs');
SELECT count(*), max(COLUMNS(*)) FROM tumble('t', 'price::INT', 2, watermark => 1, emit => 'late');
FROM count_window('t', NULL, 2, metrics => 'last(sym)') LIMIT 1;

ATTACH ':memory:' AS compressed (COMPRESS);
CREATE TABLE compressed.t AS FROM t UNION ALL FROM feed(2500) UNION ALL FROM feed(5000);
CHECKPOINT compressed;
SELECT count(*) FROM tumble('compressed.t', 'ts', '1 minute', by => 'sym', metrics => 'sum(price)');

PRAGMA create_stream('bars', $$tumble('t', 'ts', '1m', by => 'sym', metrics => 'max(price)', watermark => '1s')$$);
INSERT INTO t FROM feed(2400);
BEGIN;
INSERT INTO t FROM feed(5000);
ROLLBACK;
PRAGMA advance_stream('bars', '2025-01-06 01:21');
PRAGMA resume_stream('bars');
PRAGMA flush_stream('bars');
FROM streams();
PRAGMA drop_stream('bars');

-- Errors while binding, while taking rows and while giving windows.
.bail off
FROM tumble('t', 'ts', '1M');
FROM tumble('t', 'ts', '1m', metrics => $$sum(CASE WHEN price < 16 THEN 1 ELSE error('stop') END)$$);
FROM tumble('t', 'ts', '1m', metrics => 'sum(9223372036854775807)');
.print finished
