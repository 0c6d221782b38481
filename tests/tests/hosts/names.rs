//! Names and strings stay what they are in the SQL that a call is turned into.

use transom_tests::{Connection, Host};

const AWKWARD: [&str; 12] = [
    "it's",
    "say \"hi\"",
    "x\"; DROP TABLE bystander; --",
    "x'); DROP TABLE bystander; --",
    "a /* b",
    "a -- b",
    "two  words",
    "成交 价格",
    "$$ $1 ?",
    "back\\slash`",
    "a.b, c",
    "''\\'",
];

fn name(text: &str) -> String {
    format!("\"{}\"", text.replace('"', "\"\""))
}

fn string(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

#[test]
fn awkward_names_and_strings_stay_text() {
    for host in Host::ALL {
        let mut connection = Connection::open(host);
        connection.execute("CREATE TABLE bystander AS SELECT 7");
        for text in AWKWARD {
            let [time, key, value, out] =
                ["t", "k", "v", "o"].map(|it| name(&format!("{it}{text}")));
            let (table, literal) = (name(text), string(text));
            connection.execute(&format!(
                "CREATE TABLE {table} ({time} BIGINT, {key} VARCHAR, {value} BIGINT);
                INSERT INTO {table} VALUES (1, {literal}, 2), (2, 'other', 4), (21, {literal}, 8)"
            ));
            let [input, time, by, filter] =
                [&table, &time, &key, &format!("{key} = {literal}")].map(|it| string(it));
            let call = format!("({input}, {time}, 10, by => {by}, filter => {filter}");

            let metrics = format!(
                "sum({value}) AS {out}, max({key}) AS m, string_agg({key}, {literal}) AS s"
            );
            let (metrics, fill) = (string(&metrics), string(&format!("prev({out})")));
            let constant = string(&literal);
            let sql = format!(
                "SELECT * FROM tumble{call}, metrics => {metrics}, fill => [{fill}, {constant}, 'prev'])"
            );
            let ours = connection.execute(&sql);
            assert_eq!(ours.columns[2..4], [format!("k{text}"), format!("o{text}")], "{host:?}");
            let expected = [["0", "10", "2"], ["10", "20", "2"], ["20", "30", "8"]]
                .map(|[start, end, sum]| [start, end, text, sum, text, text]);
            assert_eq!(ours.rows, expected, "{host:?}");

            for function in ["tumble", "session"] {
                let rows =
                    connection.execute(&format!("SELECT {key}, {value} FROM {function}{call})"));
                assert_eq!(rows.rows, [[text, "2"], [text, "8"]], "{host:?}");
            }
        }
        assert_eq!(connection.execute("SELECT * FROM bystander").rows, [["7"]]);
    }
}
