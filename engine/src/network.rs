//! Query networks: a `CONSTRUCT` query's reports are the events of the stream that has its name.

use foldhash::{HashMap, HashSet};
use tripletide_model::Form;
use tripletide_queries::{Query, QueryError};

/// Refuses queries that read each other's output in a cycle.
pub fn check_network(queries: &[Query]) -> Result<(), QueryError> {
    let output = |query: &Query| query.heading().form == Form::Graph;
    producers_first(
        &queries.iter().map(|query| (output(query).then(|| query.name()), query)).collect::<Vec<_>>(),
    )
    .map(drop)
}

/// The names of the streams that some queries write.
pub(crate) fn derived_streams(queries: &[Query]) -> HashSet<&str> {
    queries.iter().filter(|query| query.heading().form == Form::Graph).map(Query::name).collect()
}

/// The error of a query that reads or writes a stream that would have two writers.
pub(crate) fn namesakes(query: &Query, stream: &str) -> QueryError {
    query.error_at(stream, format!("several queries are named {stream}"), "give each its own name")
}

/// The positions of the queries, with each after those whose output it reads and otherwise as given.
/// Each is given as the stream that it writes, and a query with its windows.
pub(crate) fn producers_first(queries: &[(Option<&str>, &Query)]) -> Result<Vec<usize>, QueryError> {
    let mut named: HashMap<&str, Vec<usize>> = HashMap::default();
    for (position, (output, _)) in queries.iter().enumerate() {
        output.iter().for_each(|output| named.entry(output).or_default().push(position));
    }
    let mut order = Vec::new();
    let mut is_placed = vec![false; queries.len()];
    for root in 0..queries.len() {
        let mut path = vec![root];
        while let Some(&reader) = path.last().filter(|last| !is_placed[**last]) {
            let mut unplaced = None;
            for stream in queries[reader].1.windows().iter().map(|window| window.stream.as_str()) {
                match named.get(stream).map_or(&[][..], Vec::as_slice) {
                    [producer] if path.contains(producer) => {
                        let cycle = path.iter().skip_while(|query| *query != producer).chain([producer]);
                        let cycle: Vec<_> = cycle.filter_map(|query| queries[*query].0).collect();
                        let message =
                            format!("queries read each other's output in a cycle: {}", cycle.join(" reads "));
                        return Err(queries[reader].1.error_at(stream, message, "this closes the cycle"));
                    }
                    [producer] if !is_placed[*producer] => unplaced = unplaced.or(Some(*producer)),
                    [] | [_] => {}
                    _ => return Err(namesakes(queries[reader].1, stream)),
                }
            }
            if unplaced.is_none() {
                is_placed[reader] = true;
                order.push(reader);
                path.pop();
            }
            path.extend(unplaced);
        }
    }
    Ok(order)
}
