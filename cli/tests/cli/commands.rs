//! The `tripletide` command, run on the files in `examples/`.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const SAMPLE: &str = "alerts.rq --stream alarms.trig --ontology network.ttl";
const PIPED: &str = "run alerts.rq --stream - --ontology network.ttl --format csv";
const FIRST_ALERT: &str = "2026-01-01T09:00:10Z,http://example.org/alarm2,http://example.org/school";

pub(crate) fn read(file: &str) -> String {
    fs::read_to_string(Path::new(ROOT).join(file)).unwrap()
}

/// Arguments are separated by spaces, except between single quotes.
pub(crate) fn command(line: &str) -> Command {
    let arguments = line.split('\'').enumerate().flat_map(|(number, part)| match number % 2 {
        0 => part.split_whitespace().collect(),
        _ => vec![part],
    });
    let mut command = Command::new(env!("CARGO_BIN_EXE_tripletide"));
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn start(folder: &str, line: &str) -> Child {
    command(line).current_dir(Path::new(ROOT).join(folder)).spawn().unwrap()
}

/// The exit status, standard output and standard error.
pub(crate) fn finish(child: Child) -> (i32, String, String) {
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    (output.status.code().unwrap(), stdout, stderr)
}

pub(crate) fn run(line: &str, input: &str) -> (i32, String, String) {
    let mut child = start("examples", line);
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    finish(child)
}

#[test]
fn the_readme_shows_what_its_first_command_prints() {
    let readme = read("README.md");
    let blocks: Vec<_> = readme.split("```").skip(1).step_by(2).collect();
    let command = blocks[0].split_once(" -- ").unwrap().1.replace("\\\n", "");
    let (status, output, closing) = finish(start("", &command));
    assert_eq!((status, output.trim()), (0, blocks[1].trim_start_matches("text").trim()));
    assert!(closing.starts_with("3 events, 2 reports in "), "{closing}");
}

#[test]
fn bad_data_is_located_and_earlier_reports_stand() {
    let stream = read("examples/alarms.trig") + ":e4 prov:generatedAtTime 1767258100000 .\n";
    for (ending, cause) in [
        (":e4 { :a 5 :b }", "stdin:14:10: "),
        (":e5 { :a :b :c }", "stdin:14: event <http://example.org/e5> has no timestamp"),
    ] {
        let (status, output, message) = run(PIPED, &format!("{stream}{ending}"));
        assert_eq!((status, output.lines().nth(1)), (1, Some(FIRST_ALERT)));
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_stream_without_data_is_shown_in_the_query() {
    let (status, _, message) = run("run alerts.rq --stream urn:other=alarms.trig", "");
    assert_eq!(status, 1);
    assert!(message.contains("<http://example.org/alarms> has no data"), "{message}");
    assert!(message.contains("alerts.rq:6:34"), "{message}");
}

#[test]
fn an_empty_ontology_or_file_of_rules_gets_a_warning() {
    for (flag, warning) in [("--ontology", "has no triples"), ("--rules", "has no rules")] {
        let (status, _, message) = run(&format!("run {SAMPLE} {flag} -"), "");
        assert!(status == 0 && message.contains(warning), "{message}");
    }
}

#[test]
fn a_wrong_flag_has_its_own_exit_status() {
    assert_eq!(run(&format!("run {SAMPLE} --format pdf"), "").0, 2);
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let mut child = start("examples", PIPED);
    drop(child.stdout.take());
    child.stdin.take().unwrap().write_all(read("examples/alarms.trig").as_bytes()).unwrap();
    assert_eq!(finish(child), (0, String::new(), String::new()));
}

#[test]
fn a_report_is_written_while_the_input_is_still_open() {
    let mut child = start("examples", PIPED);
    let mut input = child.stdin.take().unwrap();
    let stream = read("examples/alarms.trig") + ":e4 prov:generatedAtTime 1767258025000 . :e4 { :a :b :c }\n";
    input.write_all(stream.as_bytes()).unwrap();
    let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
    assert_eq!(lines.nth(1).unwrap().unwrap(), FIRST_ALERT);
    drop(input);
    assert_eq!(finish(child).0, 0);
}

#[test]
fn why_proves_a_fact_down_to_its_event_and_says_when_it_expires() {
    let (status, proof, _) = run(&format!("why ':alarm3 :affects :hospital' --query {SAMPLE}"), "");
    assert_eq!(status, 0);
    assert!(read("docs/reasoning.md").contains(&proof), "the manual should show:\n{proof}");
    let (status, _, message) =
        run(&format!("why ':alarm3 a :Urgent' --at 2026-01-01T09:01:30Z --query {SAMPLE}"), "");
    assert_eq!(status, 1);
    assert!(message.contains("does not hold"), "{message}");
}

#[test]
fn why_names_the_users_rule() {
    let (_, proof, _) = run(&format!("why ':alarm1 a :Urgent' --rules escalation.rq --query {SAMPLE}"), "");
    assert!(proof.contains("[rule escalation.rq:4, while what it negates is absent"), "{proof}");
}

#[test]
fn check_reports_profile_and_consistency() {
    let (status, output, _) = run("check alerts.rq --ontology network.ttl --rules escalation.rq", "");
    assert_eq!((status, &*output), (0, "alerts.rq: valid\nprofile: OWL 2 RL\nconsistency: consistent\n"));

    let ontology = read("examples/network.ttl") + ":Urgent owl:disjointWith :Customer . :school a :Outage .";
    let (status, output, _) = run("check --ontology -", &ontology);
    assert_eq!(status, 1);
    assert!(output.contains("inconsistent") && output.contains("[rule cax-dw]"), "{output}");
}

#[test]
fn a_header_in_another_letter_case_gives_the_same_reports() {
    let line = "run warm.rq --stream - --stream-format csv --time-field time --format csv";
    for header in ["time,room,degrees", "TIME,ROOM,DEGREES", "Time,Room,Degrees (°)"] {
        let (_, reports, messages) = run(line, &format!("{header}\n2026-01-01,attic,30\n"));
        assert_eq!(reports.lines().nth(1), Some("2026-01-01T00:00:00Z,attic,30"), "{messages}");
        assert!(!messages.contains("warning"), "{messages}");
    }
    let (status, _, message) = run(line, "time,Room,ROOM,degrees\n2026-01-01,attic,loft,30\n");
    assert!(status == 1 && message.contains(r#""room" could be field "Room" or "ROOM""#), "{message}");
    let query = "PREFIX : <urn:tripletide:field:> ASK { [] :ROOM ?room ; :Degrees ?degrees }";
    assert!(run("query - --static rooms.csv", query).1.contains("true"));
}

#[test]
fn filters_are_applied_where_their_variables_are_matched() {
    let query = "SELECT * FROM STREAM <s> [RANGE 1s STEP 1s] {
        { ?a <p> ?x } UNION { ?a <q> ?x } OPTIONAL { ?a <r> ?y FILTER (?y > 2) } MINUS { ?a <s> 1 } BIND (1 AS ?one)
        FILTER NOT EXISTS { ?a <t> 1 } FILTER (?x > 1) }";
    let (_, plan, _) = run("explain -", query);
    assert_eq!(
        ["if (?x > 1)", "if (?y > 2)", "Filter"].map(|text| plan.matches(text).count()),
        [2, 1, 0],
        "{plan}"
    );
}

#[test]
fn explain_lists_only_the_rules_that_the_query_can_observe() {
    let ontology = read("examples/network.ttl") + ":FanWarning rdfs:subClassOf :Minor .";
    let (_, plan, _) = run("explain alerts.rq --ontology -", &ontology);
    assert!(plan.contains("?x rdf:type :PowerLoss => ?x rdf:type :Urgent"), "{plan}");
    assert!(!plan.contains("Minor"), "{plan}");
}

#[test]
fn bench_prints_its_figures_as_json() {
    let (_, output, _) = run("bench sensors-filter --events 3000 --format json", "");
    let figures: serde_json::Value = serde_json::from_str(&output).unwrap();
    assert_eq!(figures[0]["events"], 3000);
    assert_eq!(figures[0]["benchmark"], "sensors-filter");
    let own = crate::server::parse(&run(&format!("bench {SAMPLE} --format json"), "").1);
    assert_eq!([&own[0]["events"], &own[0]["reports"]], [3, 2]);
}

#[test]
fn csv_needs_only_the_name_of_its_time() {
    let (status, output, _) = run("run warm.rq --stream rooms.csv --time-field time --format csv", "");
    assert_eq!((status, output.lines().last()), (0, Some("2026-01-01T09:05:00Z,attic,26.1")));
    let piped = "run warm.rq --stream - --time-field time --format csv";
    assert_eq!(run(piped, &read("examples/rooms.csv")).1, output);
    let (status, _, errors) = run("run warm.rq --stream rooms.csv --mapping room.csv=warm.rq", "");
    assert!(status == 2 && errors.contains("room.csv, which is not among the data"), "{errors}");
}

#[test]
fn bash_completes_a_flag() {
    let ask = "COMP_WORDS=(tripletide run --mapp); COMP_CWORD=2; _tripletide tripletide --mapp run; echo $COMPREPLY";
    let mut bash = Command::new("bash").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    bash.stdin.take().unwrap().write_all((run("completions bash", "").1 + ask).as_bytes()).unwrap();
    assert_eq!(finish(bash).1, "--mapping\n");
}
