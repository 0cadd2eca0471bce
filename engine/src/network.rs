//! Query networks: a `CONSTRUCT` query's reports are the events of the stream that has its name.

use foldhash::{HashMap, HashSet};
use tripletide_model::Form;
use tripletide_queries::{Query, QueryError};

/// Refuses queries that read each other's output in a cycle.
pub fn check_network(queries: &[Query]) -> Result<(), QueryError> {
    producers_first(&queries.iter().collect::<Vec<_>>()).map(drop)
}

/// The names of the streams that some queries write.
pub(crate) fn derived_streams(queries: &[Query]) -> HashSet<&str> {
    queries.iter().filter(|query| query.heading().form == Form::Graph).map(Query::name).collect()
}

/// The positions of the queries, with each after those whose output it reads and otherwise as given.
pub(crate) fn producers_first(queries: &[&Query]) -> Result<Vec<usize>, QueryError> {
    let mut named: HashMap<&str, Vec<usize>> = HashMap::default();
    for (position, query) in
        queries.iter().enumerate().filter(|(_, query)| query.heading().form == Form::Graph)
    {
        named.entry(query.name()).or_default().push(position);
    }
    let mut order = Vec::new();
    let mut is_placed = vec![false; queries.len()];
    for root in 0..queries.len() {
        let mut path = vec![root];
        while let Some(&reader) = path.last().filter(|last| !is_placed[**last]) {
            let mut unplaced = None;
            for stream in queries[reader].windows().iter().map(|window| window.stream.as_str()) {
                match named.get(stream).map_or(&[][..], Vec::as_slice) {
                    [producer] if path.contains(producer) => {
                        let cycle = path.iter().skip_while(|query| *query != producer).chain([producer]);
                        let cycle: Vec<_> = cycle.map(|query| queries[*query].name()).collect();
                        let message =
                            format!("queries read each other's output in a cycle: {}", cycle.join(" reads "));
                        return Err(queries[reader].error_at(stream, message, "this closes the cycle"));
                    }
                    [producer] if !is_placed[*producer] => unplaced = unplaced.or(Some(*producer)),
                    [] | [_] => {}
                    _ => {
                        return Err(queries[reader].error_at(
                            stream,
                            format!("several queries are named {stream}"),
                            "give each its own name",
                        ));
                    }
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
