//! Keeps secrets out of listings, messages and the prompt's history.

/// What is shown instead of a secret.
pub(crate) const HIDDEN: &str = "***";

/// Parts of the names of secret options, those of librdkafka and of the object stores among them.
const SECRET_NAMES: [&str; 12] = [
    "assertion",
    "credential",
    "jaas",
    "key.pem",
    "keytab",
    "oauthbearer.config",
    "oauthbearer.extensions",
    "passphrase",
    "password",
    "sasl.username",
    "secret",
    "token",
];

/// Whether `text` is the name of a secret option, or holds one.
pub(crate) fn is_secret(text: &str) -> bool {
    let text = text.to_lowercase();
    SECRET_NAMES.iter().any(|name| text.contains(name))
}

/// Whether a statement may give a secret option.
pub(crate) fn may_hold_secret(sql: &str) -> bool {
    sql.to_lowercase().split_once("options").is_some_and(|(_, options)| is_secret(options))
}

/// A parser's `message` about `sql`, without the word at which it stopped, if that may be a secret.
pub(crate) fn hide_found_word(message: &str, sql: &str) -> Option<String> {
    let (before, found) = message.split_once("found: ").filter(|_| may_hold_secret(sql))?;
    let place = found.rfind(" at Line: ").map_or("", |start| &found[start..]);
    Some(format!("{before}found: {HIDDEN}{place}"))
}
