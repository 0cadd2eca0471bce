//! `/why`

use axum::Json;
use axum::response::IntoResponse;
use serde_json::{Value, json};
use tripletide::hub::Hub;
use tripletide::{Basis, Proof, Question, Step};

use super::Answer;
use crate::access::Caller;
use crate::problem::Problem;
use crate::request::Parameters;

const MOST_PROOFS: usize = 20;

fn document(proof: &Proof, prefixes: &[(String, String)]) -> Value {
    let step = |step: &Step| {
        let (fact, basis) = step.to_words(prefixes);
        let kind = match step.basis {
            Basis::Event(..) => "event",
            Basis::Asserted(_) => "asserted",
            Basis::Rule(..) | Basis::Above => "inferred",
        };
        json!({"depth": step.depth, "fact": fact, "kind": kind, "basis": basis})
    };
    json!({
        "window": proof.window.as_ref().map(|(name, _)| name),
        "time": proof.window.as_ref().map(|(_, time)| time.to_string()),
        "steps": proof.steps.iter().map(step).collect::<Value>(),
    })
}

pub(super) async fn why(caller: Caller, mut parameters: Parameters) -> Answer {
    let fact = parameters.get::<String>("fact")?;
    let fact = fact.ok_or_else(|| Problem::bad_request("give a `fact`, such as ?alarm a :Urgent"))?;
    let (query, time) = (parameters.get::<String>("query")?, parameters.time("at")?);
    parameters.finish()?;
    let turn = caller.app.admission.turn().await?;
    let prove = move |hub: &Hub| {
        let (_turn, parsed) = (turn, query.as_deref().map(|name| hub.parsed(name)).transpose()?);
        let prefixes = parsed.as_ref().map_or(&[][..], |query| &query.heading().prefixes);
        let question = Question::parse(&hub.parser(), &fact, prefixes)?;
        let proofs = hub.why(query.as_deref(), &question, time, MOST_PROOFS + 1)?;
        let shown: Value = proofs.iter().take(MOST_PROOFS).map(|proof| document(proof, prefixes)).collect();
        Ok(json!({"proofs": shown, "more": proofs.len() > MOST_PROOFS}))
    };
    Ok(Json(caller.call(prove).await?).into_response())
}
