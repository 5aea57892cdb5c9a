//! Reading a saved trace, as a user's script would.
#![allow(dead_code, unreachable_pub, reason = "each user takes a part")]

use serde_json::Value;

pub struct Trace(pub Vec<Value>);

impl Trace {
    pub fn parse(text: &str) -> Self {
        let line = |line| serde_json::from_str(line).expect(line);
        Self(text.lines().map(line).collect())
    }

    pub fn calls(&self) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(|line| line.get("name").is_some())
    }

    pub fn findings(&self) -> &[Value] {
        self.0.last().unwrap()["findings"].as_array().unwrap()
    }

    pub fn errors(&self) -> Vec<&str> {
        let errors = self.findings().iter().filter(|f| f["severity"] == "error");
        errors.map(|f| f["id"].as_str().unwrap()).collect()
    }
}
