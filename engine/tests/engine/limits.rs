//! Queries at and past the stated limits.

use tripletide::{Engine, Knowledge, Query};

use crate::support::{assert_says, query, refusal, turtle};

fn nested(open: &str, core: &str, close: &str, depth: usize) -> String {
    format!("{}{core}{}", open.repeat(depth), close.repeat(depth))
}

fn rows(text: &str) -> usize {
    let mut knowledge = Knowledge::new();
    knowledge.load_data(turtle(":a :p :a ."), None).unwrap();
    Engine::start(knowledge).unwrap().query(&query(text)).unwrap().rows.len()
}

#[test]
fn a_query_past_a_limit_is_refused() {
    for (text, limit) in [
        (format!("SELECT * {}", nested("{", "", "}", 100_000)), "128"),
        (format!("ASK {{ FILTER {} }}", nested("(", "1", ")", 100_000)), "128"),
        (format!("ASK {{ ?s :p {} }}", nested("[ :p ", "1", "]", 100_000)), "128"),
        (format!("ASK {{ FILTER (1 {}) }}", "+ 1 ".repeat(100_000)), "2000"),
        (format!("ASK {{ FILTER ({} true) }}", "! ".repeat(100_000)), "2000"),
        (format!("ASK {{ ?s :p{} ?o }}", "/:p".repeat(100_000)), "2000"),
        (format!("ASK {{ {{}} {} }}", "UNION {} ".repeat(100_000)), "2000"),
        (format!("ASK {{ {} }}", "FILTER (true) ".repeat(100_000)), "2000"),
        (format!("SELECT (COUNT(*) AS ?n) {{}} HAVING {}", "(true) ".repeat(100_000)), "2000"),
        (format!("SELECT (COUNT(*) AS ?n) {{}} GROUP BY {}", "STR(?x) ".repeat(100_000)), "2000"),
        (format!("ASK {{ {} }}", "?s :p ?o . ".repeat(1000)), "512"),
        (format!("SELECT * {{}} ORDER BY {}", "?s ".repeat(100_000)), "10000"),
        (format!("ASK {{ {} }}", "?s ^(:p) ?o . ".repeat(100_000)), "2000"),
        (format!("ASK {{ FILTER (1 {}) }}", "+ 1 ".repeat(300)), "256"),
        (format!("SELECT ({} AS ?x) {{}}", nested("GROUP_CONCAT(", "1", ")", 40)), "4"),
    ] {
        assert_says(&refusal(&text), &[&format!("limit of {limit}")]);
    }
    assert_says(Query::parse(&" ".repeat(17 << 20)).unwrap_err().message(), &["limit"]);
}

#[test]
fn each_optional_does_not_double_the_work() {
    let optional =
        |n| format!("OPTIONAL {{ {{ SELECT ?s (?o AS ?v{n}) {{ ?s :p ?o }} }} FILTER (?v{n} = ?o) }}");
    assert_eq!(rows(&format!("SELECT * {{ ?s :p ?o {} }}", (0..60).map(optional).collect::<String>())), 1);
}

#[test]
fn a_query_just_within_the_limits_is_answered() {
    assert_eq!(rows(&format!("SELECT * {}", nested("{ ?s :p ?o OPTIONAL ", "{}", "}", 120))), 1);
    assert_eq!(rows(&format!("SELECT * {}", nested("{ ?s :p ?o FILTER EXISTS ", "{}", "}", 60))), 1);
    assert_eq!(rows(&format!("SELECT * {{ ?s :p {} }}", nested("[ :p ", "?o", "]", 120))), 1);
    assert_eq!(rows(&format!("SELECT * {{ ?s {} ?o }}", nested("(", ":p", ")+", 100))), 1);
    assert_eq!(rows(&format!("SELECT * {{ {{ ?s :p ?o }} {} }}", "UNION { ?s :p ?o } ".repeat(500))), 501);
    assert_eq!(rows(&format!("ASK {{ FILTER ({} true) }}", "false || ".repeat(1900))), 1);
    assert_eq!(rows(&format!("ASK {{ FILTER (1 {} > 0) }}", "+ 1 ".repeat(250))), 1);
    assert_eq!(
        rows(&format!(
            "ASK {{ {} }}",
            (0..1900).map(|number| format!("BIND (1 AS ?v{number}) ")).collect::<String>()
        )),
        1
    );
    assert_eq!(
        rows(&format!(
            "ASK {{ FILTER ({} = 'b') }}",
            nested("REPLACE(SUBSTR(", "'a'", ", 1), 'a', 'b')", 60)
        )),
        1
    );
    assert_eq!(rows(&format!("SELECT * {{ VALUES (?a ?b) {{ {} }} }}", "(-1 :a) ".repeat(20_000))), 20_000);
}
