//! Parses and validates a job's options. Each setting is declared once, as a struct field, so these functions
//! work from the fields' names and defaults.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::error::{Error, Result, fail};

/// Settings from JSON. An error names the field that is wrong.
pub fn from_json<T: DeserializeOwned>(json: Value) -> Result<T> {
    serde_path_to_error::deserialize(json).map_err(|error| Error::Config(error.to_string()))
}

/// Deserialises options that use `#[serde(flatten)]`. Serde alone would ignore a misspelled key there, and could
/// not say which value is wrong.
pub fn from_fields<T: Default + Serialize + DeserializeOwned>(given: Map<String, Value>) -> Result<T> {
    let known = fields(&T::default());
    for (key, value) in &given {
        if !known.contains_key(key) {
            let names = Vec::from_iter(known.keys().map(String::as_str)).join(", ");
            fail!(Config, "unknown field {key:?}; the settings are {names}");
        }
        if let Err(error) = serde_path_to_error::deserialize::<_, T>(json!({key: value})) {
            let is_named = error.path().iter().next().is_some();
            return Err(Error::Config(if is_named { error.to_string() } else { format!("{key}: {error}") }));
        }
    }
    from_json(given.into())
}

/// Each field of `options` with its value.
pub fn fields(options: &impl Serialize) -> Map<String, Value> {
    match json!(options) {
        Value::Object(fields) => fields,
        _ => unreachable!("options are a struct"),
    }
}

/// The fields of `options` that are not at their defaults.
pub fn changed<T: Default + Serialize>(options: &T) -> Map<String, Value> {
    let defaults = fields(&T::default());
    let mut fields = fields(options);
    fields.retain(|name, value| defaults.get(name) != Some(value));
    fields
}

/// Fails if any setting of `options` differs from its default. `when` says in which situation it has no effect.
pub fn refuse_changed<T: Default + Serialize>(options: &T, when: &str) -> Result<()> {
    match changed(options).keys().next() {
        Some(name) => fail!(Config, "`{name}` has no effect {when}; remove it"),
        None => Ok(()),
    }
}

/// Refuses a `value` that is not from 0 to 1.
pub fn check_share(name: &str, value: Option<impl Into<f64>>) -> Result<()> {
    if value.is_some_and(|share| !(0.0..=1.0).contains(&share.into())) {
        fail!(Config, "`{name}` must be from 0 to 1");
    }
    Ok(())
}
