//! Mistakes in the file, and in the streams that it is given.

use crate::support::{Case, event};

#[test]
fn mistakes_are_named() {
    let (trust, predictions) =
        ("stream = 's', truster = 'urn:me'", "stream = 's', query = 'likes.rq', long = 'P1D', step = 'PT1H'");
    let cases = [
        (String::new(), "there is no [trust.NAME]"),
        (format!("\ntrust.a = {{ {trust}, treshold = 1 }}"), "analyses.toml:2: unknown field `treshold`"),
        (format!("trust.a = {{ {trust}, threshold = 50 }}"), "[trust.a]: `threshold` is at least 0"),
        (format!("trust.a = {{ {trust}, weights = {{ mutual = -1 }} }}"), "`weights` are not negative"),
        (format!("trust.a = {{ {trust}, weights = {{}} }}"), "not all 0"),
        ("trust.a = { stream = 's', truster = 'me' }".into(), "`truster` is not a full IRI"),
        (
            format!(
                "trust.a = {{ {trust}, interactions = 'b' }}\ntrust.b = {{ {trust}, interactions = 'a' }}"
            ),
            "reads its own stream",
        ),
        (format!("trust.a = {{ {trust}, interactions = 'b' }}"), "supply it with --stream 'b=FILE'"),
        (
            format!("trust.a = {{ {trust} }}\npredictions.a = {{ {predictions} }}"),
            "another analysis has its name",
        ),
        (format!("predictions.a = {{ {predictions}, short = 'P2D' }}"), "`short` must be shorter"),
        (format!("predictions.a = {{ {predictions}, rank = 1001 }}"), "`rank` is from 1 to 1,000"),
        (format!("predictions.a = {{ {} }}", predictions.replace("likes", "missing")), "missing.rq"),
    ];
    for (settings, cause) in cases {
        let message =
            Case::new(&settings, "").replay("ASK {}", &[("s", &event(1, ""))]).unwrap_err().to_string();
        assert!(message.contains(cause), "expected {cause:?} in {message}");
    }
}
