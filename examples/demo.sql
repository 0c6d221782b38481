-- Windows over a year of New York departures and weather. `make demo` runs this in DuckDB.
SET TimeZone = 'America/New_York';
CREATE VIEW flights AS FROM 'examples/data/flights.parquet';
CREATE VIEW weather AS FROM 'examples/data/weather.parquet';

.print
.print tumble: daily temperature bars at JFK. The clocks went forward on 10 March, so that day has 23 hours.
SELECT * FROM tumble('weather', 'ts', '1 day', filter => $$ origin = 'JFK' $$,
    metrics => 'first(temp) AS open, max(temp) AS high, min(temp) AS low, last(temp) AS close, count(*) AS hours')
WHERE window_start >= '2013-03-08' AND window_start < '2013-03-13'
ORDER BY window_start;

.print
.print hop: the three-hour stretches with the worst median delay, looked at every 15 minutes.
SELECT * FROM hop('flights', 'ts', '15 minutes', '3 hours', by => 'origin',
    metrics => 'count(*) AS departures, median(dep_delay) AS median_delay')
WHERE departures >= 30
ORDER BY median_delay DESC, window_start
LIMIT 5;

.print
.print session: the aircraft that left New York most often without a day's pause.
SELECT * FROM session('flights', 'ts', '24 hours', by => 'tailnum',
    metrics => 'count(*) AS departures, sum(distance) AS miles')
ORDER BY departures DESC, window_start
LIMIT 5;

.print
.print fill: hours that the weather station at Newark missed, interpolated.
SELECT * FROM tumble('weather', 'ts', '1 hour', filter => $$ origin = 'EWR' $$, fill => 'linear',
    metrics => 'avg(temp) AS temp, count(*) AS observations')
WHERE observations = 0
ORDER BY window_start
LIMIT 5;

.print
.print Without metrics, each row gets its window, for ordinary SQL: the busiest carrier of each quarter.
SELECT window_start, carrier, count(*) AS departures
FROM tumble('flights', 'ts', '1 quarter')
WHERE ts < '2014-01-01'
GROUP BY window_start, carrier
QUALIFY rank() OVER (PARTITION BY window_start ORDER BY count(*) DESC) = 1
ORDER BY window_start;
