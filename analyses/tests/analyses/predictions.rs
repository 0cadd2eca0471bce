//! The low-rank model, and the stream of its predictions.

use serde::Deserialize;
use tripletide::Timestamp;
use tripletide_analyses::{Matrix, Model, Training};

use crate::support::{Case, event, register, take, trig};

const BEST: &str =
    "SELECT ?row ?column ?score { [] tt:row ?row ; tt:column ?column ; tt:score ?score ; tt:rank 1 }";
const SETTINGS: &str =
    "[predictions.next]\nstream = 'likes'\nquery = 'likes.rq'\nlong = 'PT100S'\nstep = 'PT10S'\n";

#[derive(Deserialize)]
struct Factorisation {
    cells: Vec<(u32, u32, f64)>,
    rank: usize,
    regularisation: f64,
    best: Vec<Vec<(u32, f64)>>,
}

#[test]
fn the_factorisation_agrees_with_numpy_from_any_seed() {
    for (line, seed) in include_str!("../fixtures/factorisations.jsonl").lines().zip(0..) {
        let Factorisation { cells, rank, regularisation, best } = serde_json::from_str(line).unwrap();
        let matrix = Matrix::new(cells);
        let model = Model::train(&matrix, Training { rank, regularisation, seed }).unwrap();
        let ours: Vec<_> = model.best(&matrix, 3).collect();
        assert_eq!(ours.len(), best.len());
        for (ours, theirs) in ours.iter().zip(best) {
            let is_tied = |score: f64| {
                theirs.iter().filter(|other| (other.1 - score).abs() < 2e-6).count() > 1
                    || theirs.last().is_some_and(|last| (last.1 - score).abs() < 2e-6)
            };
            let agrees = |(one, other): (&(u32, f64), &(u32, f64))| {
                (one.1 - other.1).abs() < 2e-6 && (one.0 == other.0 || is_tied(one.1))
            };
            assert!(
                ours.len() == theirs.len() && ours.iter().zip(&theirs).all(agrees),
                "case {seed}: {ours:?} and {theirs:?}"
            );
        }
    }
}

#[test]
fn a_matrix_of_low_rank_or_without_cells_predicts_nothing() {
    for cells in [vec![], vec![(0, 0, 0.0)], vec![(0, 0, 1.0), (1, 1, 1.0), (2, 2, 1.0)], vec![(3, 70, 2.0)]]
    {
        let matrix = Matrix::new(cells);
        let model = Model::train(&matrix, Training { regularisation: 0.0, ..Training::default() }).unwrap();
        assert_eq!(model.best(&matrix, 5).flatten().count(), 0);
    }
}

#[test]
fn inferred_facts_fill_the_matrix() {
    let mut case = Case::new(&format!("{SETTINGS}rank = 1\nregularisation = 0"), "");
    case.ontology = ":loves rdfs:subPropertyOf :likes .".into();
    // The matrix is [[1, 1], [1, 0]], whose first singular vector is (φ, 1), which gives φ / (φ² + 1).
    let likes = event(1, ":ada :likes :tea, :jam . :ben :loves :tea");
    assert_eq!(case.replay(BEST, &[("likes", &likes)]).unwrap(), ["10: :ben :jam 0.447214"]);
}

#[test]
fn the_short_window_follows_a_change_of_taste() {
    let fans = |second, names: &[&str], things: &str| {
        event(second, &names.iter().map(|name| format!(":{name} :likes {things} . ")).collect::<String>())
    };
    let likes = [
        fans(1, &["a", "b", "c"], ":tea, :jam, :scones"),
        fans(2, &["x", "y"], ":rice, :miso"),
        fans(3, &["ben"], ":tea, :jam"),
        fans(45, &["ben"], ":rice"),
    ];
    let last = |extra: &str| {
        let rows = Case::new(&format!("{SETTINGS}rank = 2\n{extra}"), "")
            .replay(BEST, &[("likes", &likes.concat())])
            .unwrap();
        rows.iter()
            .find_map(|row| Some(row.strip_prefix("50: :ben ")?.split(' ').next()?.to_owned()))
            .unwrap()
    };
    assert_eq!([last(""), last("short = 'PT10S'\nshort_weight = 2")], [":scones", ":miso"]);
}

#[test]
fn a_hub_that_is_restarted_predicts_what_a_replay_does() {
    let case = Case::new(&format!("{SETTINGS}short = 'PT20S'\nrank = 2"), "");
    let like = |number: u64| {
        event(
            number * 3 + number / 40 * 200,
            &format!(":p{} :likes :t{}", number * 7 % 9, number * number % 11),
        )
    };
    let likes: Vec<_> = (1..60).map(like).collect();
    let replayed = case.replay(BEST, &[("likes", &likes.concat())]).unwrap();
    assert!(replayed.len() > 50);
    for part in likes.chunks(12) {
        let (_live, hub) = case.start();
        let mut reports = register(&hub, Some("next"), BEST);
        hub.publish("likes", trig(&part.concat()), None).unwrap();
        take(&mut reports, 1);
    }
    let (_live, hub) = case.start();
    hub.advance("likes", Timestamp::from_micros(381_000_000)).unwrap();
    assert_eq!(take(&mut hub.reports("q", None).unwrap(), replayed.len()), replayed);
}

#[test]
fn predictions_can_be_made_of_trusted_events() {
    let filter = "trust.likes = { stream = 'raw', truster = 'urn:x:me', threshold = 0.5 }\n";
    let case = Case::new(&format!("{filter}{SETTINGS}rank = 1\nregularisation = 0"), "");
    let raw = event(1, ":ada :likes :tea, :jam . :ben :likes :tea ; prov:wasAttributedTo :me")
        + &event(2, ":ada :likes :spam");
    assert_eq!(case.replay(BEST, &[("raw", &raw)]).unwrap(), ["10: :ben :jam 0.447214"]);
}
